import json

import numpy as np
import pytest
import shapely
from pycocotools import mask as coco_mask
from support import write_coco

from mmcrrs import files
from mmcrrs.datasets import CocoPolygonDataset
from mmcrrs.datasets.records import read_instances
from mmcrrs.errors import InputError

SQUARE = [10, 10, 30, 10, 30, 30, 10, 30]
STREET = [dict(id=7, name='car'), dict(id=3, name='person'), dict(id=90, name='bus')]


def read(arguments, **changes):
    return read_instances(CocoPolygonDataset(**arguments | changes).get_data_info(0)['instances'])


def test_parts_masks_and_crowds(tmp_path):
    mask = np.zeros((80, 100), np.uint8, order='F')
    mask[10:40, 20:60] = 1
    mask[20:30, 30:40] = 0
    compressed = coco_mask.encode(mask)
    runs = np.diff([0, *np.flatnonzero(np.diff(mask.ravel('F'))) + 1, mask.size]).tolist()
    annotations = [
        dict(segmentation=[SQUARE, [50, 10, 60, 10, 60, 20]]),
        dict(segmentation=dict(compressed, counts=compressed['counts'].decode())),
        dict(segmentation=dict(size=[80, 100], counts=runs), iscrowd=1),
        dict(segmentation=[[90, 70, 120, 70, 120, 90, 90, 90]]),
        dict(segmentation=[[5, 5, 5.5, 5, 5.5, 5.5]]),
    ]
    outlines, _, ignored = read(write_coco(tmp_path, annotations))
    assert shapely.area(outlines).tolist() == [450, 1100, 1100, 100, 0.125]
    assert outlines[1].equals(shapely.box(20, 10, 60, 40) - shapely.box(30, 20, 40, 30))
    assert ignored.tolist() == [False, False, True, False, False]


def mask(**others):
    return dict(segmentation=dict(size=[80, 100], counts=[800, 80, 7120]), iscrowd=1) | others


@pytest.mark.parametrize(
    ('annotations', 'options', 'expected'),
    [
        ([dict(segmentation=[SQUARE], iscrowd=v) for v in ('0', 'false', None, 0.0)], {}, [0] * 4),
        ([dict(segmentation=[SQUARE], iscrowd=v) for v in ('1', True, 1)], {}, [1] * 3),
        ([dict(segmentation=[SQUARE], ignore=v) for v in ('0', '1')], {}, [0, 1]),
        # COCO's: one crowd of a class.
        ([dict(segmentation=[SQUARE]), mask()], {}, [0, 1]),
        ([dict(segmentation=[SQUARE]), mask()], dict(mask_crowds=False), [0, 0]),
        # CVAT's: several masks of a class, or nothing but masks, or its attributes.
        ([dict(segmentation=[SQUARE]), mask(), mask()], {}, [0, 0, 0]),
        ([dict(segmentation=[SQUARE]), mask(), mask()], dict(mask_crowds=True), [0, 1, 1]),
        ([mask()], {}, [0]),
        ([dict(segmentation=[SQUARE]), mask(attributes=dict(occluded=False))], {}, [0, 0]),
        # A file that has unflagged masks too means its flags.
        ([mask(iscrowd=0), mask(), mask()], {}, [0, 1, 1]),
    ],
)
def test_what_is_a_crowd(tmp_path, annotations, options, expected):
    assert read(write_coco(tmp_path, annotations), **options)[2].tolist() == expected


def test_a_missing_image_is_not_replaced_by_a_namesake(tmp_path):
    arguments = write_coco(tmp_path, [], images=[dict(id=0, file_name='cam1/a.png')])
    (tmp_path / 'cam1').mkdir()
    with pytest.raises(InputError, match=r'cam1/a\.png is missing'):
        read(arguments)


@pytest.mark.parametrize('categories', [STREET, STREET[::-1]])
def test_labels_follow_the_configured_names_whatever_the_ids(tmp_path, categories, log):
    annotations = [dict(segmentation=[SQUARE], category_id=key) for key in (3, 7, 90)]
    arguments = write_coco(tmp_path, annotations, categories=categories)
    assert read(arguments, metainfo=dict(classes=['bus', 'person']))[1].tolist() == [1, 0]
    assert "1 x 'car', not configured" in log()


def test_a_misspelt_class_is_named_with_those_found(tmp_path):
    arguments = write_coco(tmp_path, [], categories=STREET)
    with pytest.raises(InputError, match=r"coco.json.*\['persno'\].*\['car', 'person', 'bus'\]"):
        read(arguments, metainfo=dict(classes=['car', 'persno', 'bus']))


def test_degenerate_shapes_are_dropped_counted_and_named(tmp_path, log):
    rings = [
        [SQUARE],
        [[1, 1, 5, 5]],
        [[0, 0, 1, 1, 2, 2]],
        [[200, 0, 210, 0, 210, 9]],
        [SQUARE, [1, 1]],
    ]
    assert len(read(write_coco(tmp_path, [dict(segmentation=r) for r in rings]))[0]) == 2
    assert 'Dropped 4 degenerate shape(s)' in log()
    assert 'coco.json: annotation 1 (thing in a.png) has no area' in log()
    assert 'annotation 4 (thing in a.png) has a part with fewer than 3 points' in log()


@pytest.mark.parametrize(
    ('annotation', 'cause'),
    [
        (dict(bbox=[1, 1, 5, 5]), 'a box and no outline, first in a.png'),
        (dict(bbox=[1, 1, 5, 5], segmentation=[]), 'a box and no outline'),
        (dict(segmentation=[[1, 2, 3, 4, 5]]), 'x, y pairs'),
        (dict(segmentation=[[1, 2, 'x', 4, 5, 6]]), 'pairs of numbers'),
        (dict(segmentation=[[1, 2, None, 4, 5, 6]]), 'not a finite number'),
        (dict(segmentation=[[1.0] * 200_002]), 'the limit is 100,000'),
        (dict(segmentation=dict(size=[8, 10], counts=[80])), 'mask has size'),
        (dict(segmentation=dict(size=[80, 100], counts=[5, 5])), 'do not add up'),
        (dict(segmentation=[SQUARE], iscrowd='maybe'), 'iscrowd must be 0 or 1'),
        (dict(segmentation=[SQUARE], image_id=4), 'has no image 4'),
        (dict(segmentation=[SQUARE], category_id=4), 'has no category 4'),
    ],
)
def test_a_bad_annotation_names_the_file_and_the_cause(tmp_path, annotation, cause):
    with pytest.raises(InputError, match=f'coco.json: .*{cause}'):
        read(write_coco(tmp_path, [annotation]))


@pytest.mark.parametrize(
    ('images', 'cause'),
    [
        ([dict(id=0, file_name='b.png')], 'b.png is missing'),
        (
            [dict(id=0, file_name='a.png', width=80, height=100)],
            'is 100x80, but its record says 80x100',
        ),
        ([dict(id=0, file_name='a.png')] * 2, 'several images have the id 0'),
        ([dict(id=0)], "the key 'file_name' is missing"),
        ([dict(id=0, file_name='coco.json')], 'not an image'),
        ([], 'no images'),
    ],
)
def test_a_bad_image_record_names_the_file_and_the_cause(tmp_path, images, cause):
    with pytest.raises(InputError, match=f'coco.json: .*{cause}'):
        read(write_coco(tmp_path, [], images=images))


def test_an_image_that_is_cut_short_stops_the_run(tmp_path):
    noise = np.random.randint(0, 255, (80, 100, 3), np.uint8)
    arguments = write_coco(tmp_path, [], image=noise)
    (tmp_path / 'a.png').write_bytes((tmp_path / 'a.png').read_bytes()[:5000])
    with pytest.raises(InputError, match=r'a\.png: .*truncated'):
        read(arguments)


def test_a_file_as_windows_saves_it_reads_the_same(tmp_path):
    arguments = write_coco(tmp_path, [dict(segmentation=[SQUARE])])
    clean = read(arguments)[0]
    content = json.loads((tmp_path / 'coco.json').read_text())
    content['images'][0]['file_name'] = 'straße\\写真.PNG'
    (tmp_path / 'straße').mkdir()
    (tmp_path / 'a.png').rename(tmp_path / 'straße/写真.PNG')
    text = json.dumps(content, indent=1, ensure_ascii=False).replace('\n', '\r\n')
    (tmp_path / 'coco.json').write_bytes(text.encode('utf-8-sig'))
    assert read(arguments)[0] == clean
    dataset = CocoPolygonDataset(**arguments, pipeline=[dict(type='LoadImageFromFile')])
    assert dataset[0]['img'].shape == (80, 100, 3)


def test_a_file_past_the_size_limit_is_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr(files, 'MAX_JSON_BYTES', 10)
    with pytest.raises(InputError, match=r'coco\.json: .*the limit is 10'):
        read(write_coco(tmp_path, []))
