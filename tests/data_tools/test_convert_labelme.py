"""LabelMe's and X-AnyLabeling's shapes, embedded images and folders."""

import numpy as np
import pytest
import shapely
import support
from labelled import (
    convert,
    converted,
    encoded,
    labelme,
    objects_of,
    same,
    save,
    shape,
    splits_of,
)
from PIL import Image
from shapely import affinity

from mmcrrs.apis import convert_dataset
from mmcrrs.errors import InputError

PICTURE = Image.new('RGB', (80, 50), 'red')


def test_rectangles_alone_need_asking_for(tmp_path):
    save((root := tmp_path / 'set') / 'a.png')
    box = shape('car', [[10, 20], [30, 40]], 'rectangle')
    save(root / 'a.json', labelme([box, shape('lamp', [[1, 1]], 'point'), shape('__ignore__')]))
    assert convert_dataset('labelme', root, tmp_path / 'boxes.json').boxes == 1
    assert ('car', 400, 0) in converted('labelme', root, boxes=True)['a.png'][1]


def test_area_shapes_of_x_anylabeling(tmp_path):
    dart = [[10, 10], [30, 20], [10, 30], [15, 20]]
    frame = affinity.rotate(shapely.box(20, 15, 60, 35), 30).exterior.coords[:4]
    front = np.array([[10, 20], [30, 20], [30, 40], [10, 40]])
    shapes = [shape('dart', dart, 'quadrilateral'), shape('egg', frame, 'ellipse')]
    shapes += [shape('crate', [*front.tolist(), *(front + np.array([5, -5])).tolist()], 'cuboid')]
    save((root := tmp_path / 'set') / 'a.png')
    save(root / 'a.json', labelme(shapes))
    found = dict(objects_of(convert('labelme', root)[0]))
    assert same(found['dart'], shapely.Polygon(dart))
    silhouette = [[10, 20], [15, 15], [35, 15], [35, 35], [30, 40], [10, 40]]
    assert same(found['crate'], shapely.Polygon(silhouette))
    egg = affinity.rotate(affinity.scale(shapely.Point(40, 25).buffer(10, 999), 2, 1), 30)
    assert support.shapely_iou(found['egg'], egg) > 0.999


@pytest.mark.parametrize('stated', ['a.json', 'scan.dcm', 'pointer.png', 'small.png', '', None])
def test_embedded_data_stands_in_for_what_is_not_the_image(tmp_path, stated):
    root = tmp_path / 'set'
    save(root / 'scan.dcm', 'DICM')
    save(root / 'pointer.png', 'not fetched yet')
    save(root / 'small.png', PICTURE.resize((8, 5)))
    save(root / 'a.json', labelme([shape()], stated, imageData=encoded(PICTURE)))
    assert converted('labelme', root) == {'coco_images/a.png': (None, [('car', 640, 0)])}
    assert np.array_equal(Image.open(tmp_path / 'coco_images' / 'a.png'), PICTURE)


def test_overwriting_replaces_no_picture(tmp_path):
    mine = save(tmp_path / 'coco_images' / 'a.png')
    before = mine.read_bytes()
    save(tmp_path / 'set' / 'a.json', labelme([shape()], imageData=encoded(PICTURE)))
    for _ in range(2):
        (name,) = converted('labelme', tmp_path / 'set')
        assert np.array_equal(Image.open(tmp_path / name), PICTURE)
        assert mine.read_bytes() == before and len(list(mine.parent.iterdir())) == 2


@pytest.mark.parametrize(
    'expected',
    [
        {'Train/day': 'train', 'valid': 'val', 'test': 'test'},
        {'x/train2017': 'train', 'x/val2017': 'val'},
        {'.': 'train', 'val': 'val'},
        {'train': None, 'test': 'test'},
        {'train': None, 'bus': None, 'test_track': None},
    ],
)
def test_folders_give_the_split(tmp_path, expected):
    root = tmp_path / 'test'
    for folder in expected:
        save(root / folder / 'a.png')
        save(root / folder / 'a.json', labelme([shape()]))
    paths = {f'{folder}/a.png'.removeprefix('./'): split for folder, split in expected.items()}
    assert splits_of('labelme', root) == paths


def test_a_folder_beside_a_split_needs_its_own(tmp_path, capsys):
    root = tmp_path / 'set'
    for folder in ('train', 'val', 'holdout'):
        save(root / folder / 'a.png')
        save(root / folder / 'a.json', labelme([shape()]))
    with pytest.raises(InputError, match='--split "holdout=train"'):
        converted('labelme', root)
    arguments = ['labelme', str(root), str(tmp_path / 'out.json'), '--split', 'holdout=test']
    support.tool('convert_dataset').main(arguments)
    assert '1 test, 1 train, 1 val' in capsys.readouterr().out
    with pytest.raises(InputError, match='--class-name is not an option of labelme'):
        converted('labelme', root, class_name='car')
