"""`outline_boxes` with a stand-in for SAM that goes by colour, and once with SAM itself."""

import json
import re
import shutil

import cv2
import numpy as np
import pytest
import shapely
import support
import transformers
from pycocotools.coco import COCO
from shapely import affinity

from mmcrrs.apis import make_config, outline_boxes
from mmcrrs.data_tools.outlining import job, sam, tracing
from mmcrrs.datasets import CocoPolygonDataset
from mmcrrs.datasets.boxes import Box
from mmcrrs.datasets.records import read_instances
from mmcrrs.errors import InputError

SIZE = (600, 400)


class RedSam:
    side, sheets, dies_at = 512, 0, None

    def __init__(self, *_):
        pass

    def __call__(self, picture, boxes):
        if RedSam.sheets == RedSam.dies_at:
            raise KeyboardInterrupt
        RedSam.sheets += 1
        logits = cv2.resize(picture[..., 2] - 170.0, (256, 256), interpolation=cv2.INTER_AREA)
        return ((logits, 0.9) for _ in boxes)


@pytest.fixture
def red_sam(monkeypatch):
    monkeypatch.setattr(job, 'Sam', RedSam)
    monkeypatch.setattr(RedSam, 'sheets', 0)


def ellipse(x, y, width, height, turn=None):
    shape = affinity.scale(shapely.Point(x, y).buffer(0.5), width, height)
    return affinity.rotate(shape, turn or 0), Box(x, y, width, height, turn)


def picture(shapes):
    image = np.full((*SIZE[::-1], 3), 85, np.uint8)
    points = np.indices(image.shape[:2])[::-1] + 0.5
    image[shapely.contains_xy(shapely.union_all(shapes), *points)] = (20, 20, 255)
    return image


def outlines(path):
    dataset = CocoPolygonDataset(
        ann_file=str(path), data_prefix=dict(img=str(path.parent)), metainfo=dict(classes=['thing'])
    )
    return read_instances(dataset.get_data_info(0)['instances'])


def test_every_box_gets_its_objects_outline(tmp_path, red_sam):
    objects = [
        ellipse(30 + 55 * i, y, 22, 40, (None, 20.0 * i)[i % 2])
        for i in range(10)
        for y in (40, 110)
    ]
    shapes, boxes = zip(
        *objects, ellipse(300, 290, 300, 120), ellipse(590, 300, 60, 90), strict=True
    )
    support.write_coco(tmp_path, [box.fields() for box in boxes], SIZE, picture(shapes))
    report = outline_boxes(tmp_path / 'coco.json', tmp_path / 'out.json')
    assert (report.outlined, report.rejected, RedSam.sheets) == (22, 0, 2)
    visible = shapely.intersection(shapes, shapely.box(0, 0, *SIZE))
    assert support.shapely_iou(outlines(tmp_path / 'out.json')[0], visible).min() > 0.85


def test_nothing_is_lost_and_no_bad_outline_is_taught(tmp_path, red_sam, capsys):
    shape, box = ellipse(100, 100, 80, 120)
    labels = [
        dict(bbox=[60, 40, 80, 120], track=7),
        dict(segmentation=[[300, 10, 350, 10, 320, 60]]),
        dict(bbox=[300, 200, 50, 50]),  # Nothing is there,
        dict(bbox=[60, 40, 400, 300]),  # or far too little.
        dict(bbox=[10, 300, 80, 50], iscrowd=1),
        dict(bbox=[700, 10, 0, 0]),
    ]
    support.write_coco(tmp_path, labels, SIZE, picture([shape]), licenses=['mine'])
    support.tool('outline_boxes').main([str(tmp_path / name) for name in ('coco.json', 'out.json')])
    before, after = (
        json.loads((tmp_path / name).read_text()) for name in ('coco.json', 'out.json')
    )
    assert all(after[key] == before[key] for key in ('images', 'categories', 'licenses'))
    for old, new in zip(before['annotations'], after['annotations'], strict=True):
        assert old.items() <= new.items()
    made = [a for a in after['annotations'] if a.get('labelled_by') == sam.DEFAULT_MODEL]
    assert [(a['id'], a['iscrowd']) for a in made] == [(0, 0), (2, 1), (3, 1), (5, 1)]
    assert made[0]['quality'] > 0.8 > 0.2 > made[2]['quality']
    assert outlines(tmp_path / 'out.json')[2].tolist() == [False, False, True, True, True]
    assert re.findall(r'ignore regions +\| +(\d)', capsys.readouterr().out) == ['2', '1']
    assert cv2.imread(str(tmp_path / 'out_worst.jpg')).shape[1] // 480 == 3
    assert box.outline.buffer(0.01).covers(outlines(tmp_path / 'out.json')[0][0])


@pytest.fixture
def cepdof(tmp_path):
    """Four frames in CEPDOF's layout, with text ids, five numbers a box and no annotation ids."""
    (tmp_path / 'annotations').mkdir(), (tmp_path / 'Lunch').mkdir()
    content = dict(images=[], annotations=[], categories=[dict(id=1, name='thing')])
    for number in range(4):
        shape, box = ellipse(100 + 120 * number, 200, 60, 150, 25.0 * number)
        cv2.imwrite(str(tmp_path / f'Lunch/{number}.png'), picture([shape]))
        record = dict(
            id=f'n{number}', file_name=f'{number}.png', split=['train', 'val'][number % 2]
        )
        content['images'].append(record)
        content['annotations'].append(dict(image_id=f'n{number}', category_id=1, bbox=list(box)))
    (path := tmp_path / 'annotations/Lunch.json').write_text(json.dumps(content))
    return path


def test_cepdofs_files_become_a_set_that_trains_from_anywhere(cepdof, tmp_path, red_sam):
    outline_boxes(cepdof, out := tmp_path / 'elsewhere/ünï.json')
    assert 'own' in make_config(out, tmp_path / 'a.py')
    assert [len(a['bbox']) for a in COCO(out).loadAnns([1, 2, 3, 4])] == [4] * 4


def test_a_stopped_run_goes_on_but_not_with_a_changed_image(cepdof, tmp_path, red_sam, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RedSam, 'dies_at', 3)
        outline_boxes(cepdof, tmp_path / 'out.json')
    assert not (tmp_path / 'out.json').exists()
    with open(tmp_path / '.out.json.progress', 'ab') as file:
        file.write(b'["half a line')
    shutil.copy(tmp_path / 'Lunch/3.png', tmp_path / 'Lunch/0.png')
    report = outline_boxes(cepdof, tmp_path / 'out.json')
    assert (report.resumed, report.rejected, RedSam.sheets) == (2, 1, 5)
    outline_boxes(cepdof, tmp_path / 'again.json')
    assert (tmp_path / 'out.json').read_text() == (tmp_path / 'again.json').read_text()
    assert not list(tmp_path.glob('.*'))


def test_rectangles_are_boxes_only_when_asked(tmp_path, red_sam):
    shape, box = ellipse(200, 200, 80, 200, 30.0)
    support.write_coco(
        tmp_path, [dict(segmentation=[box.corners.ravel().tolist()])], SIZE, picture([shape])
    )
    with pytest.raises(InputError, match=r'no boxes to outline.*--rectangles'):
        outline_boxes(tmp_path / 'coco.json', tmp_path / 'out.json')
    outline_boxes(tmp_path / 'coco.json', tmp_path / 'out.json', rectangles=True)
    assert support.shapely_iou(outlines(tmp_path / 'out.json')[0], shape) > 0.9


@pytest.mark.parametrize(
    ('label', 'cause'),
    [
        (dict(bbox=[1, 2, 3]), 'annotation 0: it has no segmentation, and no bbox'),
        (dict(bbox=[1, 2, 30, 'x']), 'annotation 0: expected'),
        (dict(bbox=[1, 2, 30, 30], image_id=9), 'annotation 0: it has no image 9'),
        (dict(bbox=[0.1, 0.2, 0.3, 0.3]), 'must be in pixels'),
    ],
)
def test_bad_labels_are_named_before_the_model_loads(tmp_path, label, cause):
    support.write_coco(tmp_path, [label])
    with pytest.raises(InputError, match=cause):
        outline_boxes(tmp_path / 'coco.json', tmp_path / 'out.json', model='no/model')


def test_an_old_transformers_says_what_to_install(monkeypatch):
    monkeypatch.setattr(sam.hub_models, '_transformers', lambda: object())
    with pytest.raises(InputError, match=r"pip install 'transformers>=4\.56'"):
        sam.Sam(sam.DEFAULT_MODEL)


@pytest.mark.modern
def test_another_model_is_refused(tmp_path):
    with pytest.raises(InputError, match='is not a whole SAM 2'):
        sam.Sam(str(support.tiny_backbone(tmp_path)))


@pytest.mark.modern
def test_sam_itself_outlines_plain_shapes():
    assert hasattr(transformers, 'Sam2Model')
    with support.needing_the_hub():
        model = sam.Sam(sam.DEFAULT_MODEL, 'cpu')
    shapes, boxes = zip(ellipse(80, 90, 20, 36), ellipse(350, 220, 90, 260, 40.0), strict=True)
    traced = tracing.trace_boxes(picture(shapes), boxes, model)
    assert support.shapely_iou([t.outline for t in traced], shapes).min() > 0.85
    assert all(t.fits and t.quality > 0.7 for t in traced)
