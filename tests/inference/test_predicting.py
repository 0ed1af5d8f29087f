import json
import pickle
import shutil

import cv2
import numpy as np
import pytest
import shapely
import support
from lively import CLASSES, assert_same_detections, lively_model, saved_detections
from PIL import Image
from pycocotools.coco import COCO

from mmcrrs import PolygonInferencer
from mmcrrs.apis import load_config, run_test, score_predictions
from mmcrrs.errors import InputError
from mmcrrs.inference.sources import list_images
from mmcrrs.likeness import file_digest
from mmcrrs.pixels import read_image


@pytest.fixture
def folder(scenes, tmp_path):
    (tmp_path / 'in').mkdir()
    shutil.copy(scenes / 'rgb_images' / '00001_FV.png', tmp_path / 'in' / 'a.png')
    return tmp_path / 'in'


def test_the_file_equals_test_py_in_polygons_and_in_score(predict, scenes, folder, tmp_path):
    config, checkpoint = lively_model(scenes)
    image = read_image(folder / 'a.png')
    cv2.imwrite(str(folder / 'square.png'), cv2.resize(image, (140, 140)))
    cv2.imwrite(str(folder / 'wide.png'), cv2.resize(image[::-1], (301, 97)))
    cv2.imwrite(str(folder / 'tall.png'), np.rot90(image))
    assert predict(folder, '--no-pictures', '--precision', 'float32') == 0
    saved = tmp_path / 'out' / 'predictions.json'
    assert sorted((tmp_path / 'out').iterdir()) == [saved, saved.with_suffix('.jsonl')]

    # A truth that this model partly finds: every other one of its own polygons, moved a little.
    truth = json.loads(saved.read_text())
    truth['annotations'] = [
        dict(a, segmentation=(np.array(a['segmentation']) + 1).tolist())
        for a in truth['annotations'][::2]
    ]
    (folder / 'truth.json').write_text(json.dumps(truth))
    cfg = load_config(config, work_dir=tmp_path / 'work')
    cfg.test_dataloader.dataset = dict(
        type='CocoPolygonDataset',
        data_root=str(folder),
        ann_file='truth.json',
        data_prefix=dict(img=''),
        metainfo=dict(classes=CLASSES),
        test_mode=True,
        pipeline=cfg.test_dataloader.dataset.pipeline,
    )
    cfg.dump(tmp_path / 'config.py')
    tested = run_test(cfg, checkpoint, out=str(tmp_path / 'out.pkl'))

    found = saved_detections(saved)
    api = PolygonInferencer(checkpoint, 'cpu', precision='float32')(folder)
    samples = pickle.loads((tmp_path / 'out.pkl').read_bytes())
    assert list(found) == ['a.png', 'square.png', 'tall.png', 'wide.png']
    for ours, sample, direct in zip(found.values(), samples, api['predictions'], strict=True):
        assert_same_detections(ours, sample['pred_instances'])
        assert_same_detections(ours, direct)
    assert 0.05 < tested['polygon/mAP'] < 0.95
    expected = {key: value for key, value in tested.items() if key.startswith('polygon/')}
    for source, wanted in ((folder / 'truth.json', expected), (tmp_path / 'config.py', tested)):
        assert score_predictions(saved, source) == pytest.approx(wanted, abs=1e-9, nan_ok=True)


def test_pycocotools_reads_the_file(predict, folder, tmp_path):
    predict(folder / 'a.png', '--score-thr', '0.35')
    coco = COCO(str(tmp_path / 'out' / 'predictions.json'))
    digest = file_digest(folder / 'a.png')
    assert coco.imgs == {1: dict(id=1, file_name='a.png', digest=digest, width=160, height=121)}
    assert [category['name'] for category in coco.cats.values()] == CLASSES
    assert list(coco.anns) == list(range(1, len(coco.anns) + 1)) != []
    for annotation in coco.anns.values():
        shape = shapely.Polygon(np.reshape(annotation['segmentation'], (24, 2)))
        x, y, w, h = annotation['bbox']
        assert (x, y, x + w, y + h) == pytest.approx(shape.bounds)
        assert annotation['area'] == pytest.approx(shape.area, abs=1e-3)
        assert annotation['score'] >= 0.35
        assert annotation['iscrowd'] == 0
        assert coco.annToMask(annotation).shape == (121, 160)


def test_images_as_people_save_them(predict, folder, tmp_path):
    grey = read_image(folder / 'a.png')[..., 1]
    colour = np.dstack([grey] * 3)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(colour).save(folder / 'a.png')
    Image.fromarray(colour).save(folder / 'a.BMP')
    Image.fromarray(grey).save(folder / 'straße 灰.PNG')
    Image.fromarray(colour).convert('RGBA').save(folder / 'alpha.png')
    Image.fromarray(grey * np.uint16(257)).save(folder / 'deep.png')
    Image.fromarray(np.rot90(colour)).save(folder / 'turned.JPG', exif=exif, quality=95)
    assert predict(folder, '--rays') == 0
    found = saved_detections(tmp_path / 'out' / 'predictions.json')
    pictures = list_images(tmp_path / 'out' / 'pictures')
    assert [path.name for path in pictures] == list(found) == [p.name for p in list_images(folder)]
    assert {read_image(path).shape for path in pictures} == {(121, 160, 3)}
    assert np.abs(read_image(folder / 'turned.JPG') - colour.astype(int)).mean() < 3
    for name in found.keys() - {'turned.JPG'}:
        assert_same_detections(found[name], found['a.png'], 0.01)


def test_unreadable_images_are_named_and_the_rest_finished(predict, folder, tmp_path, capsys):
    image, content = read_image(folder / 'a.png'), (folder / 'a.png').read_bytes()
    bad = {
        '0 cut.jpg': cv2.imencode('.jpg', image)[1].tobytes()[:-900],
        'cut.png': content[:-900],
        'damaged.png': content[:900] + bytes(50) + content[950:],
        'empty.png': b'',
        'zeros.jpg': cv2.imencode('.jpg', image)[1].tobytes()[:1500] + bytes(3000),
        'text.jpg': b'not an image at all',
    }
    for name, data in bad.items():
        (folder / name).write_bytes(data)
    (folder / 'notes.txt').touch()
    assert predict(folder) == 1
    printed = capsys.readouterr()
    assert all(name in printed.err for name in bad)
    assert 'notes.txt' in printed.out
    assert list(saved_detections(tmp_path / 'out' / 'predictions.json')) == ['a.png']
    with pytest.raises(InputError, match=r'cut\.png'):
        predict(folder / 'cut.png', out=tmp_path / 'none')
    assert not list((tmp_path / 'none').iterdir())


def test_overwriting_removes_the_earlier_runs_pictures_and_nothing_else(predict, folder, tmp_path):
    for suffix in ('bmp', 'jpg', 'tif', 'webp'):
        cv2.imwrite(str(folder / f'b.{suffix}'), read_image(folder / 'a.png'))
    predict(folder)
    pictures = tmp_path / 'out' / 'pictures'
    shutil.copy(folder / 'b.jpg', pictures / 'mine.jpg')
    (tmp_path / 'out' / 'predictions.mp4').touch()
    predict(folder / 'a.png', '--overwrite')
    assert sorted(path.name for path in pictures.iterdir()) == ['a.png', 'mine.jpg']
    assert not (tmp_path / 'out' / 'predictions.mp4').exists()
    predict(folder / 'a.png', '--overwrite', '--no-pictures')
    assert [path.name for path in pictures.iterdir()] == ['mine.jpg']


def test_predictions_of_one_camera_are_not_scored_against_another(predict, scenes, tmp_path):
    for camera, source in (('cam1', '00001_FV'), ('cam2', '00002_RV'), ('copy', '00002_RV')):
        (tmp_path / camera).mkdir()
        shutil.copy(scenes / 'rgb_images' / f'{source}.png', tmp_path / camera / '0001.png')
        predict(tmp_path / camera, '--no-pictures', out=tmp_path / f'{camera}_out')
    truth = json.loads((tmp_path / 'cam2_out' / 'predictions.json').read_text())
    truth['images'][0]['file_name'] = 'cam2/0001.png'
    (tmp_path / 'truth.json').write_text(json.dumps(truth))

    def score(camera):
        found = tmp_path / f'{camera}_out' / 'predictions.json'
        return score_predictions(found, tmp_path / 'truth.json')['polygon/mAP']

    assert score('cam2') == score('copy') == 1
    for _ in ('by content', 'and, without the images, by folder'):
        with pytest.raises(InputError, match=r'cam1/0001\.png has the name of .*cam2/0001'):
            score('cam1')
        shutil.rmtree(tmp_path / 'cam2', ignore_errors=True)
    assert score('cam2') == 1


def test_nothing_is_overwritten_unasked(predict, folder, tmp_path):
    predict(folder)
    picture = tmp_path / 'out' / 'pictures' / 'a.png'
    before = picture.read_bytes()
    with pytest.raises(InputError, match='--overwrite'):
        predict(folder, '--rays')
    with pytest.raises(InputError, match='this is an input'):
        predict(picture.parent, '--overwrite')
    assert picture.read_bytes() == before
    predict(folder, '--rays', '--overwrite')
    assert picture.read_bytes() != before


@pytest.mark.parametrize(
    ('name', 'message'),
    [
        ('gone', 'no such file'),
        ('in', 'no .png'),
        ('a.txt', 'not a video'),
        ('a.mp4', 'not a video'),
    ],
)
def test_unusable_inputs_are_named(predict, tmp_path, name, message):
    (tmp_path / 'in').mkdir()
    for file in ('a.txt', 'a.mp4'):
        (tmp_path / file).write_text('text')
    with pytest.raises(InputError, match=f'{name}: .*{message}'):
        predict(tmp_path / name)


def test_the_command_line_changes_and_lifts_the_caps(scenes, tmp_path):
    def count(*caps):
        image = scenes / 'rgb_images' / '00001_FV.png'
        where = [
            str(lively_model(scenes)[1]),
            str(image),
            '--out-dir',
            str(tmp_path),
            '--overwrite',
        ]
        support.tool('predict').main([*where, '--no-pictures', *caps])
        return len(saved_detections(tmp_path / 'predictions.json')[image.name]['scores'])

    assert count('--nms-pre', '2') <= 2 < count('--max-per-img', '7') == 7
    assert count() == 30 < count('--max-per-img', '0')
