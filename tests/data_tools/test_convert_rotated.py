"""Rows of text that hold rotated boxes: DOTA's, and YOLO's with an angle."""

import json

import numpy as np
import pytest
import shapely
import support
from labelled import SIZE, save
from shapely import affinity

from mmcrrs.data_tools.convert import convert_dataset
from mmcrrs.datasets.boxes import read_box
from mmcrrs.errors import InputError

UPRIGHT = shapely.box(28, 20, 52, 30)
TURNED = affinity.rotate(UPRIGHT, 30)
CORNERS = ' '.join(f'{value:.3f}' for value in shapely.get_coordinates(TURNED)[:4].ravel())


def convert(root, rows, kind='yolo', folder='labels', names='car', **options):
    """Each annotation, with its class's name."""
    save(root / 'train' / 'images' / 'a.png')
    save(root / 'train' / folder / 'a.txt', '\ufeff' + '\r\n'.join(rows))
    if names:
        save(root / 'classes.txt', names)
    convert_dataset(kind, root, root / 'out.json', overwrite=True, **options)
    content = json.loads((root / 'out.json').read_text())
    classes = {category['id']: category['name'] for category in content['categories']}
    return [(classes[a['category_id']], a) for a in content['annotations']]


@pytest.mark.parametrize(
    ('kind', 'folder', 'names'),
    [('dota', 'labelTxt', ''), ('yolo', 'labelTxt', 'car'), ('yolo', 'labels', '')],
)
def test_dotas_rows_are_rotated_boxes(tmp_path, kind, folder, names):
    rows = [f'{CORNERS} {end}' for end in ('small-vehicle 0', 'tennis court', 'car 1')]
    for header in ([], ['imagesource:GoogleEarth', 'gsd:null', '']):
        found = convert(tmp_path, header + rows, kind, folder, names)
        assert [(name, a['iscrowd']) for name, a in found] == [
            ('small-vehicle', 0),
            ('tennis court', 0),
            ('__ignore__', 1),
        ]
        assert support.shapely_iou(read_box(found[0][1]).outline, TURNED) > 0.999
    (_, label), *_ = convert(tmp_path, rows, kind, folder, names, boxes=True)
    assert label['segmentation'] and label['area'] == pytest.approx(240, abs=0.1)


def test_dotas_classes_may_be_numbers_and_a_broken_row_is_named(tmp_path):
    assert convert(tmp_path, [f'{CORNERS} 1 0'], 'dota', 'labelTxt', 'car\nbus')[0][0] == 'bus'
    shares = '.25 .25 .5 .4 .475 .55 .225 .4 car 0'
    for row in (shares, '1 2 3 4 car 0', '1 2 3 4 5 6 7 1-1 car', '1 2 3 4 5 6 7 1e999 car'):
        with pytest.raises(InputError, match=r'a\.txt: line 2: '):
            convert(tmp_path, [f'{CORNERS} car 0', row], 'dota', 'labelTxt')


def with_angles(*angles):
    sizes = np.divide((24, 10), SIZE)
    return [f'0 {0.5 + n / 80} 0.5 {sizes[0]} {sizes[1]} {a}' for n, a in enumerate(angles)]


@pytest.mark.parametrize(
    ('angles', 'unit'),
    [
        ((30, 115.5), None),
        ((30, -45), None),
        ((30, 90, 90), None),
        ((0.5236, 1.4), None),
        ((0.5236, -0.2), None),
        ((30, 115), 'degrees'),
        ((0.5236, 0.9), 'radians'),
    ],
)
def test_a_yolo_box_with_an_angle_is_turned_clockwise(tmp_path, angles, unit):
    (_, label), *others = convert(tmp_path, with_angles(*angles), angles=unit)
    assert len(others) == len(angles) - 1
    assert label['rotated_box'] == pytest.approx([40, 25, 24, 10, 30], abs=0.01)


@pytest.mark.parametrize(
    ('angles', 'unit', 'cause'),
    [
        ((30, 115), None, "A track id or an oriented box's angle.*--angles degrees"),
        ((-1, -1, 3), None, 'A track id'),
        ((0.93, 0.4), None, 'A confidence.*--angles'),
        ((30, 4000), None, 'line 1: .*a track id'),
        ((30, 115), 'radians', 'line 1: its last number is not an angle in radians'),
        ((30.5, 'nan'), None, 'line 2: its last number is not an angle'),
    ],
)
def test_a_last_number_that_may_be_no_angle_is_not_taken_for_one(tmp_path, angles, unit, cause):
    with pytest.raises(InputError, match=cause):
        convert(tmp_path, with_angles(*angles), angles=unit)
