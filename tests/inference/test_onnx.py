import json
import shutil

import cv2
import numpy as np
import pytest
import support
import torch
from lively import (
    CLASSES,
    assert_same_detections,
    doc_example,
    lively_model,
    make_checkpoint,
    saved_detections,
)

from mmcrrs import PolygonInferencer
from mmcrrs.apis import export_onnx, load_config
from mmcrrs.errors import InputError
from mmcrrs.inference import exporting
from mmcrrs.inference.network import load_network
from mmcrrs.inference.onnx_network import load_onnx
from mmcrrs.pixels import read_image

pytestmark = pytest.mark.modern


@pytest.fixture(scope='module')
def exported(scenes, tmp_path_factory):
    path = tmp_path_factory.mktemp('onnx') / 'model.onnx'
    support.tool('export_onnx').main([str(lively_model(scenes)[1]), str(path)])
    return path


def run_exported(path, images):
    return tuple(map(torch.from_numpy, load_onnx(path)[0].run(images.numpy())))


def test_one_valid_file_with_its_metadata(exported):
    import onnx

    assert list(exported.parent.iterdir()) == [exported]
    onnx.checker.check_model(str(exported))
    metadata = {p.key: json.loads(p.value) for p in onnx.load(exported).metadata_props}
    assert (metadata['classes'], metadata['input_size']) == (CLASSES, [128, 96])


def test_any_batch_and_size_match_torch(exported, scenes):
    images = torch.randint(0, 256, (2, 45, 131, 3), dtype=torch.uint8)
    ours = run_exported(exported, images)
    theirs = load_network(lively_model(scenes)[1])[0](images)
    assert ours[1].shape == (2, 8 * 20 + 4 * 10 + 2 * 5, 26)
    torch.testing.assert_close(ours[:3], theirs[:3], atol=0.01, rtol=1e-3)


def test_predict_py_gives_the_checkpoints_polygons(exported, scenes, tmp_path):
    image = read_image(scenes / 'rgb_images' / '00003_MVL.png')
    for name, size in dict(a=(160, 121), b=(140, 140), c=(75, 203)).items():
        cv2.imwrite(str(tmp_path / f'{name}.png'), cv2.resize(image, size))
    support.tool('predict').main([str(exported), str(tmp_path), '--out-dir', str(tmp_path)])
    expected = PolygonInferencer(lively_model(scenes)[1], 'cpu', precision='float32')(tmp_path)[
        'predictions'
    ]
    found = saved_detections(tmp_path / 'predictions.json')
    for ours, theirs in zip(found.values(), expected, strict=True):
        assert_same_detections(ours, theirs)


def test_the_documented_example_gives_the_same_polygons(exported, scenes, tmp_path, monkeypatch):
    code = doc_example('onnx.md', 'import onnxruntime')
    imports = {line.split()[1] for line in code.splitlines() if line.startswith(('import', 'from'))}
    assert imports == {'json', 'cv2', 'numpy', 'onnxruntime', 'shapely'}
    monkeypatch.chdir(tmp_path)
    shutil.copy(exported, 'model.onnx')
    image = read_image(scenes / 'rgb_images' / '00001_FV.png')
    for size in [(160, 121), (75, 203)]:
        cv2.imwrite('street.png', cv2.resize(image, size))
        exec(code, scope := {})
        names, scores, shapes = zip(*scope['kept'], strict=True)
        found = dict(
            polygons=[np.array(shape.exterior.coords)[:-1] for shape in shapes],
            scores=scores,
            labels=[CLASSES.index(name) for name in names],
        )
        exact = PolygonInferencer(lively_model(scenes)[1], 'cpu', precision='float32')
        expected = exact('street.png', score_thr=0.3)
        assert_same_detections(found, expected['predictions'][0])


def test_a_graph_that_disagrees_is_not_written(exported, scenes, tmp_path, monkeypatch):
    checkpoint = torch.load(lively_model(scenes)[1], weights_only=True)
    checkpoint['state_dict']['bbox_head.multi_level_conv_reg.0.bias'][0] += 0.02  # 0.16 px
    torch.save(checkpoint, tmp_path / 'other.pth')
    monkeypatch.setattr(exporting, '_trace', lambda network: exported.read_bytes())
    with pytest.raises(InputError, match='disagrees with torch'):
        export_onnx(tmp_path / 'other.pth', tmp_path / 'a.onnx')
    assert list(tmp_path.iterdir()) == [tmp_path / 'other.pth']


def test_bad_files_are_named(exported, scenes, tmp_path):
    import onnx

    with pytest.raises(InputError, match='--overwrite'):
        export_onnx(lively_model(scenes)[1], exported)
    (tmp_path / 'cut.onnx').write_bytes(exported.read_bytes()[:999])
    with pytest.raises(InputError, match=r'cut\.onnx: cannot be loaded'):
        PolygonInferencer(tmp_path / 'cut.onnx')
    graph = onnx.load(exported)
    onnx.helper.set_model_props(graph, {})
    onnx.save(graph, tmp_path / 'foreign.onnx')
    with pytest.raises(InputError, match=r'foreign\.onnx: mmcrrs did not write it'):
        PolygonInferencer(tmp_path / 'foreign.onnx')


def test_a_refined_model_gives_the_same_polygons_every_way(scenes, tmp_path):
    from mmdet.apis import inference_detector, init_detector

    plain, refiner = lively_model(scenes), dict(type='RayRefiner', top_k=40)
    cfg = load_config(plain[0], {'model.bbox_head.refiner': refiner})
    checkpoint, image = (
        make_checkpoint(cfg, scenes, tmp_path / 'm.pth'),
        scenes / 'rgb_images/00003_MVL.png',
    )
    export_onnx(checkpoint, tmp_path / 'm.onnx')
    support.tool('predict').main([str(tmp_path / 'm.onnx'), str(image), '--out-dir', str(tmp_path)])
    (found,) = saved_detections(tmp_path / 'predictions.json').values()
    exact = PolygonInferencer(checkpoint, 'cpu', precision='float32')
    assert_same_detections(found, exact(image)['predictions'][0])
    model = init_detector(cfg, str(checkpoint), palette='random', device='cpu')
    assert_same_detections(found, inference_detector(model, str(image)).pred_instances)
    model.bbox_head.refiner = None
    with pytest.raises(AssertionError):
        assert_same_detections(found, inference_detector(model, str(image)).pred_instances)
    tiny = torch.randint(0, 256, (3, 20, 30, 3), dtype=torch.uint8)  # Fewer priors than top_k.
    ours, theirs = run_exported(tmp_path / 'm.onnx', tiny), load_network(checkpoint)[0](tiny)
    torch.testing.assert_close(ours[:2], theirs[:2], atol=0.01, rtol=1e-3)
