import cv2
import numpy as np
import pytest
import shapely
import support
import torch
from lively import doc_example, lively_model
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData

from mmcrrs.apis import load_config
from mmcrrs.engine.running import build_runner
from mmcrrs.errors import InputError
from mmcrrs.visualization import PolygonVisualizer, class_colours, draw_polygons, drawing
from mmcrrs.visualization.visualizer import outline_rings

RED = (255, 0, 0)
GREY = np.full((200, 300, 3), 100, np.uint8)


def square(x, y, side):
    return np.array(support.box_ring(x, y, x + side, y + side), float)


def sample(label=0, **meta):
    pred = InstanceData(
        polygons=torch.tensor(np.array([square(150, 60, 100), square(10, 150, 30)])),
        scores=torch.tensor([0.9, 0.1]),
        labels=torch.tensor([label, label]),
    )
    return DetDataSample(pred_instances=pred, metainfo=meta)


def visualizer(classes, palette=None, **options):
    made = PolygonVisualizer(**options)
    made.dataset_meta = dict(classes=classes, palette=palette)
    return made


def test_outline_light_fill_and_holes():
    ring = shapely.box(50.5, 50.5, 150.5, 150.5) - shapely.box(80, 80, 120, 120)
    picture = draw_polygons(GREY, [outline_rings(ring)], [RED])
    assert picture[100, 65].tolist() == [134, 78, 78]
    assert picture[100, 100].tolist() == picture[10, 10].tolist() == [100, 100, 100]
    redness = picture[100, :, 0].astype(int) - picture[100, :, 1]
    assert (redness[:70].argmax(), 130 + redness[130:].argmax()) == (50, 150)
    assert (GREY == 100).all()


def test_rays_run_from_the_centre():
    shapes = [[square(50.5, 50.5, 100)]]
    plain = draw_polygons(GREY, shapes, [RED])
    changed = (draw_polygons(GREY, shapes, [RED], centers=np.array([[100.5, 100.5]])) != plain).any(
        2
    )
    assert changed[100, 100] and changed[75, 75] and changed[75, 125] and not changed[100, 70]


def test_labels_in_a_crowd_stay_apart_and_inside(monkeypatch):
    rng, places, pen = np.random.default_rng(0), [], drawing.ImageDraw.ImageDraw
    monkeypatch.setattr(pen, 'rectangle', lambda self, box, fill: places.append(box))
    shapes = [[square(*rng.uniform(-20, 500, 2), rng.uniform(20, 90))] for _ in range(100)]
    draw_polygons(np.zeros((966, 1280, 3), np.uint8), shapes, [RED] * 100, ['person 0.90'] * 100)
    boxes = shapely.box(*np.transpose(places))
    assert len(boxes) > 80
    assert shapely.union_all(boxes).area == pytest.approx(shapely.area(boxes).sum())
    assert shapely.box(0, 0, 1280, 966).contains(shapely.union_all(boxes))


def test_a_label_keeps_off_a_neighbour():
    shapes = [[square(100, 100, 60)], [square(90, 60, 39)], [square(130, 60, 39)]]
    plain, labelled = (draw_polygons(GREY, shapes, [RED] * 3, t) for t in (None, ['car', '', '']))
    rows = np.flatnonzero((plain != labelled).any((1, 2)))
    assert rows.min() >= 160


@pytest.mark.parametrize('count', [1, 120])
@pytest.mark.parametrize('palette', [None, 'random'])
def test_any_number_of_classes_draws_with_its_names(count, palette):
    assert len(set(class_colours(count))) == count
    pictures = []
    for name in ('Fußgänger', 'bus'):
        drawer = visualizer([name] * count, palette)
        drawer.add_datasample('a', GREY, sample(count - 1))
        pictures.append(drawer.get_image())
    expected = 0.78 * 100 + 0.22 * np.array(class_colours(count)[-1])
    np.testing.assert_allclose(pictures[0][110, 200], expected, atol=1)
    assert (pictures[0] != pictures[1]).any()
    assert (pictures[0][140:, :60] == 100).all()  # The weak detection is not drawn.


def test_truth_stands_left_of_the_prediction():
    instances = [dict(outline=shapely.box(10, 30, 90, 110).wkb, bbox_label=0, ignore_flag=0)]
    drawer = visualizer(['a'], [RED], truth=True)
    drawer.add_datasample('a', GREY, sample(instances=instances))
    filled = drawer.get_image()[90, :, 0] > 120
    assert filled[[50, 200, 350, 500]].tolist() == [True, False, False, True]


def test_namesakes_get_their_own_files_and_no_source_is_replaced(tmp_path):
    drawer, out = visualizer(['a']), tmp_path / 'a.png'
    for folder in ('day', 'night'):
        (tmp_path / folder).mkdir()
        cv2.imwrite(source := str(tmp_path / folder / 'a.png'), GREY)
        drawer.add_datasample('a', GREY, sample(img_path=source), out_file=str(out))
    assert sorted(path.name for path in tmp_path.glob('*.png')) == ['a.png', 'a_1.png']
    with pytest.raises(InputError, match='overwrite its image'):
        drawer.add_datasample('a', GREY, sample(img_path=source), out_file=source)


def test_show_dir(scenes, tmp_path):
    argv = [*lively_model(scenes), '--work-dir', tmp_path, '--show-dir', tmp_path / 'shown']
    options = ['visualizer.truth=True', 'test_dataloader.dataset.indices=2']
    support.tool('test').main([*map(str, argv), '--cfg-options', *options])
    paths = sorted((tmp_path / 'shown').iterdir())
    assert [path.name for path in paths] == ['00001_FV.png', '00002_RV.png']
    truth, found = np.hsplit(cv2.imread(str(paths[0])), 2)
    image = cv2.imread(str(scenes / 'rgb_images' / paths[0].name))
    for panel in (truth, found):
        assert 0 < (panel != image).any(2).mean() < 0.95


@pytest.mark.modern
def test_validation_pictures_reach_tensorboard(scenes, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    config, checkpoint = lively_model(scenes)
    exec(doc_example('inference.md', 'TensorboardVisBackend'), {}, example := {})
    cfg = load_config(config, dict(example, load_from=str(checkpoint)), work_dir=tmp_path)
    cfg.default_hooks.checkpoint = None
    runner = build_runner(cfg)
    runner.val()
    runner.visualizer.close()
    events = EventAccumulator(str(next(tmp_path.rglob('events.*')))).Reload()
    assert {(event.width, event.height) for event in events.Images('val_img')} == {(320, 121)}


def test_ranks_agree_on_the_pictures_of_images_that_share_a_name(tmp_path):
    sources = ['left/0.png', 'right/0.png']
    for shade, source in reversed(list(enumerate(sources))):
        visualizer = PolygonVisualizer(f'rank {shade}')
        visualizer.dataset_meta = dict(classes=['thing'])
        visualizer.reserve(tmp_path, sources)
        sample = DetDataSample(metainfo=dict(img_path=source))
        image = np.full((8, 8, 3), shade, np.uint8)
        visualizer.add_datasample('', image, sample, out_file=str(tmp_path / '0.png'))
    assert [cv2.imread(str(tmp_path / name)).max() for name in ('0.png', '0_1.png')] == [0, 1]
