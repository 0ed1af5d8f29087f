"""Box labels in each format become marked boxes, or with `--boxes` rectangular outlines."""

import json

import cv2
import numpy as np
import pytest
import shapely
import support
from shapely import affinity

from mmcrrs.apis import convert_dataset
from mmcrrs.datasets.box_fields import is_box
from mmcrrs.datasets.boxes import read_box
from mmcrrs.errors import InputError

SIZE = (200, 100)
UPRIGHT = shapely.box(20, 10, 60, 70)
TURNED = affinity.rotate(UPRIGHT, 25)
BNDBOX = '<bndbox><xmin>20</xmin><ymin>10</ymin><xmax>60.0</xmax><ymax>70</ymax></bndbox>'


def corners(shape):
    return shapely.get_coordinates(shape)[:4]


def write(root, files):
    for name, text in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            cv2.imwrite(str(path), support.photo(name, SIZE))
        else:
            path.write_text('\ufeff' + text, encoding='utf-8', newline='\r\n')


def yolo(row):
    return {'images/a.png': None, 'labels/a.txt': f'0 {row}\n', 'classes.txt': 'car\n'}


def quad(shape):
    return yolo(' '.join(map(str, (corners(shape) / SIZE).ravel())))


def labelme(kind, points):
    shapes = [dict(label='car', shape_type=kind, points=np.asarray(points).tolist())]
    return {'a.png': None, 'a.json': json.dumps(dict(imagePath='a.png', shapes=shapes))}


def voc(body, name='a'):
    thing = f'<object><name>car</name>{body}</object>'
    xml = f'<annotation><filename>{name}.png</filename>{thing}</annotation>'
    return {f'JPEGImages/{name}.png': None, f'Annotations/{name}.xml': xml}


ROLABEL = (
    f'<robndbox><cx>40</cx><cy>40</cy><w>40</w><h>60</h><angle>{np.radians(25)}</angle></robndbox>'
)
CVAT = '<attributes><attribute><name>rotation</name><value>25.0</value></attribute></attributes>'
WOODSCAPE = {
    'rgb_images/rgb_images/00001_FV.png': None,
    'box_2d_annotations/box_2d_annotations/00001_FV.txt': 'car,0,20,10,60,70\n\n',
    'box_2d_annotations/readme.txt': 'Boxes.',
}


@pytest.mark.parametrize(
    ('kind', 'files', 'shape'),
    [
        ('yolo', yolo('0.2 0.4 0.2 0.6'), UPRIGHT),
        ('yolo', quad(UPRIGHT), UPRIGHT),
        ('yolo', quad(TURNED), TURNED),
        ('labelme', labelme('rectangle', [[60, 70], [20, 10]]), UPRIGHT),
        ('labelme', labelme('rotation', corners(TURNED)), TURNED),
        ('voc', voc(BNDBOX + f'<part><name>wheel</name>{BNDBOX}</part>'), UPRIGHT),
        ('voc', voc(ROLABEL), TURNED),
        ('voc', voc(BNDBOX + CVAT), TURNED),
        ('woodscape', WOODSCAPE, UPRIGHT),
    ],
)
def test_a_box_is_marked_unless_it_is_the_true_shape(tmp_path, kind, files, shape):
    write(tmp_path / 'set', files)
    for true_shapes in (False, True):
        summary = convert_dataset(kind, tmp_path / 'set', tmp_path / 'out.json', True, true_shapes)
        (label,) = json.loads((tmp_path / 'out.json').read_text())['annotations']
        assert is_box(label) == summary.boxes == (not true_shapes)
        assert label['bbox'][:2] == pytest.approx(shape.bounds[:2], abs=1e-3)
        if true_shapes:
            found = shapely.Polygon(np.reshape(label['segmentation'], (-1, 2)))
        else:
            found = read_box(label).outline
            assert read_box(label)[2:] == pytest.approx(
                (40, 60, None if shape is UPRIGHT else 25), abs=0.01
            )
            assert read_box(label).kind == ('upright' if shape is UPRIGHT else 'rotated')
        assert support.shapely_iou(found, shape) > 0.9999


def test_yolo_outlines_of_four_corners_stay_outlines_beside_boxes(tmp_path):
    write(tmp_path, yolo('0.1 0.1 0.5 0.2 0.5 0.5 0.1 0.9\n0 0.7 0.5 0.2 0.2'))
    assert convert_dataset('yolo', tmp_path, tmp_path / 'out.json').boxes == 1


def test_voc_keeps_its_split_and_ignores_what_is_difficult(tmp_path):
    lists = {
        f'ImageSets/Main/{k}.txt': v
        for k, v in dict(train='a', val='B\n', trainval='a\nb', car_val='a -1').items()
    }
    write(tmp_path, voc(BNDBOX) | voc(BNDBOX + '<difficult>1</difficult>', 'b') | lists)
    convert_dataset('voc', tmp_path, tmp_path / 'out.json')
    content = json.loads((tmp_path / 'out.json').read_text())
    assert [image['split'] for image in content['images']] == ['train', 'val']
    assert [label['iscrowd'] for label in content['annotations']] == [0, 1]


@pytest.mark.parametrize(
    ('kind', 'files', 'cause'),
    [
        ('voc', voc(''), 'a.xml: object 1: it has no bndbox'),
        ('voc', voc(BNDBOX.replace('20', 'nan')), 'a.xml: object 1: .*not a finite'),
        ('voc', voc('<bndbox>'), 'a.xml: not valid XML'),
        (
            'voc',
            voc(BNDBOX + '</object><size><width>9</width><height>9</height></size><object>'),
            'is 200x100',
        ),
        ('woodscape', WOODSCAPE | {'box_2d_annotations/2_FV.txt': ''}, '2_FV.png is missing'),
        (
            'woodscape',
            {k: v and v.replace(',70', '') for k, v in WOODSCAPE.items()},
            'line 1: expected',
        ),
    ],
)
def test_a_broken_file_is_named(tmp_path, kind, files, cause):
    write(tmp_path, files)
    with pytest.raises(InputError, match=cause):
        convert_dataset(kind, tmp_path, tmp_path / 'out.json')
