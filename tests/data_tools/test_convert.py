import json
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import shapely
import support
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from labelled import (
    CORNERS,
    L_SHAPE,
    NAMES,
    SIZE,
    convert,
    encoded,
    labelme,
    load,
    objects_of,
    paletted,
    pixels_of,
    remarked,
    same,
    save,
    shape,
    yolo_row,
)
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from mmcrrs.data_tools.convert import convert_dataset
from mmcrrs.datasets import CocoPolygonDataset, WoodScapeDataset
from mmcrrs.datasets.coco_decoding import read_segmentations
from mmcrrs.datasets.coco_encoding import encode_ids, encode_outline
from mmcrrs.datasets.records import read_instances
from mmcrrs.errors import InputError

KINDS = ('labelme', 'yolo', 'masks')
ORIENTATION = 0x0112


@pytest.fixture
def root(tmp_path):
    return tmp_path / 'source'


def write_one(kind, root, name='a.png', image=None, **options):
    """One image of the L, labelled 'car'. Returns the text files that were written."""
    save(root / 'images' / name, image, **options)
    stem = Path(name).stem
    if kind == 'labelme':
        return [save(root / 'json' / f'{stem}.json', labelme([shape()], f'../images/{name}'))]
    if kind == 'yolo':
        labels = save(root / 'labels' / f'{stem}.txt', f'\n{yolo_row()}  \n\n')
        return [labels, save(root / 'data.yaml', 'train: images\nnames:\n  - car\n')]
    save(root / 'masks' / f'{stem}.png', pixels_of(L_SHAPE).astype(np.uint8))
    return [save(root / 'classes.json', {'1': 'car'})]


# Encoding


@given(
    arrays(np.uint16, st.tuples(st.integers(1, 7), st.integers(1, 7)), elements=st.integers(0, 3))
)
def test_run_lengths_equal_those_of_pycocotools(ids):
    found = dict(encode_ids(ids))
    assert sorted(found) == sorted(set(ids.ravel().tolist()) - {0})
    for value, fields in found.items():
        expected = coco_mask.encode(np.asfortranarray(ids == value, np.uint8))
        assert fields['segmentation']['counts'] == expected['counts'].decode()
        assert fields['area'] == (ids == value).sum()


@given(st.lists(st.tuples(st.floats(5, 75), st.floats(5, 45), st.floats(0.1, 12)), max_size=8))
def test_holes_survive_with_their_sub_pixel_edges(discs):
    holes = shapely.union_all([shapely.Point(x, y).buffer(r, 3) for x, y, r in discs])
    outline = shapely.box(0.5, 0.5, 79.25, 49.25).difference(holes)
    (read,) = read_segmentations([encode_outline(outline, SIZE)['segmentation']], [''], SIZE, [])
    assert same(read, outline)


# LabelMe


def test_labelme_shapes(root):
    patch = np.ones((5, 7), bool)
    patch[2, 3] = False
    shapes = [
        shape('polygon'),
        shape('old', kind=None),
        shape('rectangle', [[30, 40], [10, 20]], 'rectangle'),
        shape('corners', [[10, 20], [30, 40], [30, 20], [10, 40]], 'rectangle'),
        shape('turned', [[20, 0], [30, 10], [20, 20], [10, 10]], 'oriented_rectangle'),
        shape('circle', [[40, 25], [46, 33]], 'circle'),
        shape('mask', [[60.7, 10.2], [66.7, 14.2]], 'mask', mask=encoded(Image.fromarray(patch))),
        shape('cut', [[70, 40], [90, 60]], 'rectangle'),
        shape('gone', [[90, 0], [99, 9]], 'rectangle'),
        shape('gone', [[1, 1], [9, 9]]),
        shape('gone', [[1, 1], [9, 9]], 'line'),
        shape('gone', [[1, 1]], 'point'),
    ]
    save(root / 'a.png')
    save(root / 'a.json', labelme(shapes))
    dataset, summary = convert('labelme', root, boxes=True)
    found = dict(objects_of(dataset))
    assert support.shapely_iou(found.pop('circle'), shapely.Point(40, 25).buffer(10, 999)) > 0.999
    expected = dict(
        polygon=L_SHAPE,
        old=L_SHAPE,
        rectangle=shapely.box(10, 20, 30, 40),
        corners=shapely.box(10, 20, 30, 40),
        turned=shapely.Polygon([[20, 0], [30, 10], [20, 20], [10, 10]]),
        mask=shapely.box(61, 10, 68, 15).difference(shapely.box(64, 12, 65, 13)),
        cut=shapely.box(70, 40, 80, 50),
    )
    assert found.keys() == expected.keys()
    assert all(same(found[name], outline) for name, outline in expected.items())
    places = [place.split(': ')[-1] for place in remarked(summary, 'left out')]
    assert sorted(places) == sorted(f'shape {number} (gone)' for number in (9, 10, 11, 12))


def test_labelme_groups_ignore_regions_and_background(root):
    def box(label, x, group=None, y=0, side=10):
        return shape(label, [[x, y], [x + side, y + side]], 'rectangle', group_id=group)

    shapes = [box('car', 0, 0), box('bus', 20, 0), box('car', 40, 0), box('car', 60)]
    shapes += [box('__ignore__', 0, y=20), box('_background_', 62, y=2, side=4), box('Car ', 60)]
    save(root / 'a.png')
    save(root / 'a.json', labelme(shapes))
    dataset, summary = convert('labelme', root, boxes=True)
    areas = [(name, outline.area) for name, outline in objects_of(dataset)]
    assert areas == [('car', 200), ('bus', 100), ('car', 84), (None, 100), ('Car ', 100)]
    assert remarked(summary, 'spellings') == ["['Car ', 'car']"]


@pytest.mark.parametrize(
    'stated, actual',
    [
        ('..\\Photos\\IMG_1.PNG', 'photos/img_1.png'),
        ('C:\\Users\\me\\Desktop\\one.png', 'json/one.png'),
        ('before renaming.png', 'json/a.JPG'),
        ('größe.png', unicodedata.normalize('NFD', 'json/größe.png')),
    ],
)
def test_labelme_finds_images_that_another_machine_named(root, stated, actual):
    image = save(root / actual)
    save(root / 'json' / 'a.json', labelme([shape()], stated))
    save(root / 'unlabelled.png')
    save(root / 'settings.json', [1])
    dataset, summary = convert('labelme', root)
    assert image.samefile(dataset.get_data_info(0)['img_path'])
    left_out = sorted(Path(place).name for place in remarked(summary, 'left out'))
    assert left_out == ['settings.json', 'unlabelled.png']


def test_labelme_embedded_images_are_written_only_with_the_rest(root, tmp_path):
    picture = Image.fromarray(pixels_of(L_SHAPE))
    save(root / 'day 1' / 'a.v2.json', labelme([shape()], imageData=encoded(picture)))
    broken = save(root / 'z.json', '{"shapes": [')
    with pytest.raises(InputError, match=r'z\.json'):
        convert('labelme', root)
    assert not (tmp_path / 'out').exists()
    broken.unlink()
    path = convert('labelme', root)[0].get_data_info(0)['img_path']
    assert Path(path) == tmp_path / 'out' / 'coco_images' / 'day 1' / 'a.v2.png'
    assert np.array_equal(Image.open(path), picture)
    (tmp_path / 'out' / 'coco.json').unlink()
    with pytest.raises(InputError, match='coco_images exists already'):
        convert('labelme', root)


def test_labelme_names_every_broken_file(root):
    cases = {
        'cut': ('{"shapes": [', 'cut short'),
        'empty': ('', 'not valid JSON'),
        'null': (labelme(None), 'shapes must be a list'),
        'size': (labelme([shape()], imageWidth=81), 'is 80x50, but its record says 81x50'),
        'kind': (labelme([shape(kind='blob')]), "shape 1: the shape type 'blob'"),
        'circle': (labelme([shape(kind='circle')]), 'a circle has 2 points, got 6'),
        'nan': (labelme([shape(points=[[0, 0], [9, None], [9, 9]])]), 'not a finite number'),
        'label': (labelme([shape(None)]), 'its label must be some text'),
        'long': (labelme([shape(points=[0] * 200_002)]), 'the limit is 100,000'),
        'many': (labelme([{}] * 10_001), 'the limit for an image is 10,000'),
    }
    for name, (content, _) in cases.items():
        save(root / f'{name}.png')
        save(root / f'{name}.json', content and (content if name == 'cut' else json.dumps(content)))
    cases |= dict(lost=(labelme([shape()], 'x.png'), 'its image x.png is missing'))
    cases |= dict(data=(labelme([shape()], 'x.png', imageData='AAAA'), 'is not an image'))
    cases |= dict(twin2=(labelme([shape()], 'twin.png'), 'twin.json labels the same image'))
    for name in ('lost', 'data', 'twin2'):
        save(root / f'{name}.json', cases[name][0])
    save(root / 'twin.png')
    save(root / 'twin.json', labelme([shape()], 'twin.png'))
    with pytest.raises(InputError, match=f'^{len(cases)} file') as error:
        convert('labelme', root)
    for name, (_, cause) in cases.items():
        start = f'  {root / name}.json: '
        assert cause in next(x for x in str(error.value).splitlines() if x.startswith(start))


# YOLO


@pytest.mark.parametrize(
    'settings, folders',
    [
        ('path: ../datasets/x\ntrain: images/train\nval: images/val', '{kind}/{split}'),
        ('train: ../train/images\nval: ../val/images\ntest: ../test/images', '{split}/{kind}'),
        ('train: [D:\\x\\images\\train]\nval: /content/x/images/val/\ntest:', '{kind}/{split}'),
        ('path: data\ntrain: images/train\nval: images/val\ntest: null', 'data/{kind}/{split}'),
        ('train: train.txt\nval: val.txt', '{kind}/{split}'),
    ],
)
def test_yolo_layouts_keep_their_own_split(root, settings, folders):
    save(root / 'data.yaml', f'{settings}\nnames: {{1: "no", 0: on, 7: 007}}')
    for split, label in (('train', 0), ('val', 7)):
        save(root / folders.format(kind='images', split=split) / 'a.png')
        save(root / folders.format(kind='labels', split=split) / 'a.txt', yolo_row(label))
        save(root / f'{split}.txt', f'.\\images\\{split}\\a.png\r\n\r\n')
    dataset, _ = convert('yolo', root)
    assert dataset.metainfo['classes'] == ('on', 'no', '007')
    for split, name in (('train', 'on'), ('val', '007')):
        share = load(Path(dataset.ann_file), split=split)
        assert len(share) == 1
        ((found, outline),) = objects_of(share)
        assert found == name and same(outline, L_SHAPE)


def test_yolo_counts_what_it_leaves_out(root):
    write_one('yolo', root)
    save(root / 'data.yaml', 'train: all.txt\nval: all.txt\nnames: [car]')
    save(root / 'all.txt', 'images/a.png\nimages/empty.png\nimages/none.png')
    save(root / 'images' / 'unlisted.png')
    save(root / 'labels' / 'a.txt', '\n'.join([yolo_row(), yolo_row(), '0 0.5 0.5']))
    save(root / 'images' / 'empty.png')
    save(root / 'labels' / 'empty.txt', '')
    save(root / 'images' / 'none.png')
    save(root / 'labels' / 'orphan.txt', yolo_row())
    dataset, summary = convert('yolo', root)
    assert [len(objects_of(dataset, i)) for i in range(len(dataset))] == [1, 0, 0]
    for words, end in (
        ('repeated row', 'a.txt: line 2 (car)'),
        ('no area', 'a.txt: line 3 (car)'),
        ('without a label file', 'none.png'),
        ('label file without', 'orphan.txt'),
        ('does not list', 'unlisted.png'),
    ):
        assert [place.endswith(end) for place in remarked(summary, words)] == [True]
    # Validating on the training images is no split, so none is recorded.
    assert 'split' not in Path(dataset.ann_file).read_text()


def test_yolo_boxes_need_asking_for(root):
    write_one('yolo', root)
    save(root / 'labels' / 'a.txt', '0 0.5 0.5 0.25 0.2')
    with pytest.raises(InputError, match=r'a box and no outline, first in .*a\.png'):
        convert('yolo', root)
    assert same(
        objects_of(convert('yolo', root, boxes=True, overwrite=True)[0])[0][1],
        shapely.box(30, 20, 50, 30),
    )


def test_yolo_rings_bridged_to_a_hole_and_a_second_part(root):
    write_one('yolo', root)
    hole, part = [[10, 10], [10, 20], [20, 20], [20, 10]], [[60, 5], [70, 5], [70, 9], [60, 9]]
    ring = [*CORNERS, CORNERS[0], *hole, hole[0], CORNERS[0], *part, part[0]]
    save(root / 'labels' / 'a.txt', yolo_row(0, ring))
    expected = L_SHAPE.difference(shapely.Polygon(hole)).union(shapely.Polygon(part))
    assert same(objects_of(convert('yolo', root)[0])[0][1], expected)


@pytest.mark.parametrize(
    'name, text, cause',
    [
        ('labels/a.txt', yolo_row(1), 'line 1: the class 1 is not among'),
        ('labels/a.txt', yolo_row() + ' 0.93', 'got 13 numbers'),
        ('labels/a.txt', '0 8 5 40 5 40 15', 'from 0 to 1'),
        ('labels/a.txt', '0 nan 0 1 0 1 1', 'from 0 to 1'),
        ('labels/a.txt', '0 0,1 0,1 0,5 0,1 0,5 0,5', "'0,1'"),
        ('labels/a.txt', '0' + ' 0' * 200_002, 'the limit, 100,000'),
        ('data.yaml', 'names: [car', 'not valid YAML'),
        ('data.yaml', 'train: images', 'no names or nc'),
        ('data.yaml', 'nc: many', 'nc must be a whole number'),
        ('data.yaml', 'names: car', 'names must be a list'),
        ('data.yaml', 'names: [car]\ntrain: nowhere', 'nowhere, are missing'),
        ('data.yaml', '#' * 2_000_000, 'the limit is 1,048,576'),
    ],
    ids=lambda value: value[:20],
)
def test_yolo_broken_files(root, name, text, cause):
    write_one('yolo', root)
    save(root / name, text)
    with pytest.raises(InputError) as error:
        convert('yolo', root)
    assert f'{root / name}: ' in str(error.value) and cause in str(error.value)


# Masks

RING = shapely.box(50, 10, 70, 30).difference(shapely.box(55, 15, 60, 20))


@pytest.mark.parametrize(
    'make, keys',
    [
        (lambda ids: ids.astype(np.uint8), ('1', '2')),
        (lambda ids: np.array([0, 26_001, 24_001], np.uint16)[ids], ('26000-26999', '1-65535')),
        (lambda ids: paletted(ids, [(0, 0, 0), (128, 0, 0), (128, 0, 0)]), ('1', '2')),
        (lambda ids: paletted(2 - ids, [(2, 2, 2), (1, 1, 1), (0, 0, 0)]), ('1', '2')),
        (lambda ids: np.dstack([ids] * 3).astype(np.uint8), ('1', '#020202')),
        (lambda ids: np.uint8([[0, 0, 0], [255, 0, 0], [0, 0, 1]])[ids], ('#FF0000', '#000001')),
        (lambda ids: np.uint8([[9, 9, 9, 0], [1, 1, 1, 255], [2, 2, 2, 255]])[ids], ('1', '2')),
    ],
    ids=['8-bit', '16-bit', 'palette', 'shuffled palette', 'grey as RGB', 'colours', 'RGBA'],
)
def test_masks_of_every_kind_keep_their_holes(root, make, keys):
    save(root / 'images' / 'sub' / 'a.jpg')
    save(root / 'Masks' / 'sub' / 'A.PNG', make(pixels_of(L_SHAPE) + 2 * pixels_of(RING)))
    save(root / 'classes.json', dict(zip(keys, ('car', 'tyre'), strict=True)))
    found = dict(objects_of(convert('masks', root)[0]))
    assert len(found) == 2 and same(found['car'], L_SHAPE) and same(found['tyre'], RING)


def test_mask_classes_by_default_and_for_one_image(root):
    ids = (pixels_of(L_SHAPE) + 255 * pixels_of(RING)).astype(np.uint8)
    for name, mask in (('a', ids), ('b', ids), ('c', ids * 0)):
        save(root / 'images' / f'{name}.png')
        save(root / 'masks' / f'{name}.png', mask)
    save(root / 'images' / 'unlabelled.png')
    save(root / 'masks' / 'orphan.png', ids)
    with pytest.raises(InputError, match=r'a\.png: 255 may be an object.*classes\.json'):
        convert('masks', root)
    classes = save(root / 'classes.json', {'255': 'tyre'})
    _, summary = convert('masks', root, class_name='object')
    assert (summary.images, summary.objects) == (3, {'object': 2, 'tyre': 2})
    assert len(remarked(summary, 'left out')) == 2
    classes.unlink()
    save(root / 'masks' / 'b.json', {'1': 'bus', '255': '_background_'})
    with pytest.raises(InputError, match=r'a\.png: other masks have a JSON file'):
        convert('masks', root, overwrite=True)
    save(root / 'classes.json', {'1': 'car'})
    with pytest.raises(InputError, match=r'a\.png: 255 has no class'):
        convert('masks', root, overwrite=True)
    save(root / 'classes.json', {'1': 'car', '255': '__ignore__'})
    dataset, _ = convert('masks', root, overwrite=True)
    names = [[name for name, _ in objects_of(dataset, i)] for i in range(3)]
    assert names == [['car', None], ['bus'], []]


def test_masks_names_every_broken_file(root):
    for name in 'abcde':
        write_one('masks', root, f'{name}.png')
    save(root / 'masks' / 'a.png', np.ones((5, 8), np.uint8))
    save(root / 'masks' / 'b.png', format='JPEG')
    (root / 'masks' / 'c.png').write_bytes((root / 'masks' / 'c.png').read_bytes()[:70])
    save(root / 'images' / 'd.png', np.zeros((101, 101), np.uint8))
    save(root / 'masks' / 'd.png', np.arange(101**2, dtype=np.uint16).reshape(101, 101))
    save(root / 'masks' / 'e.json', {'one': 'car'})
    causes = r'a\.png: it is 8x5.*b\.png: a mask must be a PNG.*c\.png: .*d\.png: it has 10,200 obj'
    with pytest.raises(InputError, match=rf"(?s){causes}.*e\.json: a key must .*'one'"):
        convert('masks', root)


# WoodScape


def test_woodscape_gives_the_records_and_the_split_of_its_dataset(scenes, root):
    shutil.copytree(scenes, root)
    path = min((root / 'instance_annotations').iterdir())
    content = json.loads(path.read_text())
    crowd = dict(tags=['grouped_vehicles'], segmentation=CORNERS)
    next(iter(content.values()))['annotation'].append(crowd)
    save(path, content)
    out = Path(convert('woodscape', root)[0].ann_file)
    assert any(name is None and same(o, L_SHAPE) for name, o in objects_of(load(out)))
    for split in ('train', 'val'):
        ours = load(out, split=split, val_ratio=0.05)
        theirs = WoodScapeDataset(data_root=str(root), split=split, serialize_data=False)
        assert len(ours) == len(theirs)
        for index in range(len(ours)):
            a, b = ours.get_data_info(index), theirs.get_data_info(index)
            assert Path(a['img_path']).samefile(b['img_path']) and a['camera'] == b['camera']
            assert np.array_equal(a['lens'].center, b['lens'].center)
            (shapes, *rest), (expected, *others) = (read_instances(r['instances']) for r in (a, b))
            assert np.array_equal(rest, others) and all(map(same, shapes, expected))


# Every format


@pytest.mark.parametrize('kind', KINDS)
def test_pycocotools_reads_the_same_pixels_after_the_folder_moves(kind, tmp_path, capsys):
    write_one(kind, tmp_path / 'here' / 'source')
    arguments = [kind, str(tmp_path / 'here' / 'source'), str(tmp_path / 'here' / 'my data.json')]
    support.tool('convert_dataset').main(arguments)
    assert f"make_config '{arguments[2]}'" in capsys.readouterr().out
    moved = (tmp_path / 'here').rename(tmp_path / 'there') / 'my data.json'
    coco = COCO(str(moved))
    (annotation,) = coco.anns.values()
    assert np.array_equal(coco.annToMask(annotation), pixels_of(L_SHAPE))
    assert (annotation['bbox'], annotation['area']) == ([8, 5, 32, 30], 640)
    assert len(load(moved)) == 1


def saved_forms():
    white = pixels_of(L_SHAPE)
    grey = Image.fromarray(white).convert('L')
    yield 'größe 写真.PNG', grey.convert('RGB'), {}
    yield 'A.b.JPEG', grey.convert('RGB'), {}
    yield 'grey.png', grey, {}
    yield 'rgba.png', grey.convert('RGBA'), {}
    yield 'palette.png', grey.convert('P'), {}
    yield 'cmyk.jpg', grey.convert('CMYK'), {}
    yield '16-bit.png', white.astype(np.uint16) * 0xFF00, {}
    yield '16-bit.tif', white.astype(np.uint16) * 0xFF00, {}
    turns = {2: 'FLIP_LEFT_RIGHT', 3: 'ROTATE_180', 6: 'ROTATE_90', 8: 'ROTATE_270'}
    for tag, turn in turns.items():
        exif = Image.Exif()
        exif[ORIENTATION] = tag
        for suffix in ('jpg', 'png', 'tif'):
            yield f'exif{tag}.{suffix}', grey.transpose(Image.Transpose[turn]), dict(exif=exif)


@pytest.mark.parametrize('kind', KINDS)
def test_files_as_people_save_them_reach_training_like_clean_ones(kind, root):
    forms = list(saved_forms())
    for number, (name, image, options) in enumerate(forms):
        for path in write_one(kind, root, f'{number}{name}', image, **options):
            path.write_bytes(b'\xef\xbb\xbf' + path.read_bytes().replace(b'\n', b'\r\n'))
    for path in [*root.rglob('*.txt'), *root.rglob('*.json')]:
        path.rename(path.with_suffix(path.suffix.upper()))
    save(root / 'images' / '._a.png', 'what macOS leaves in an archive')
    dataset, summary = convert(kind, root)
    assert (summary.images, summary.remarks) == (len(forms), {})
    pipeline = [dict(type='LoadImageFromFile'), dict(type='LoadOutlines')]
    for sample in load(Path(dataset.ann_file), pipeline=pipeline):
        assert sample['img'].dtype == np.uint8
        expected = np.dstack([pixels_of(L_SHAPE)] * 3)
        assert np.array_equal(sample['img'] > 127, expected), sample['img_path']
        assert same(sample['gt_bboxes'].geometries[0], L_SHAPE)


def test_a_png_may_have_its_exif_block_after_its_pixels(root):
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    write_one('yolo', root, image=np.rot90(pixels_of(L_SHAPE)), exif=exif)
    data = (root / 'images' / 'a.png').read_bytes()
    a, b, c = (data.index(chunk) - 4 for chunk in (b'eXIf', b'IDAT', b'IEND'))
    (root / 'images' / 'a.png').write_bytes(data[:a] + data[b:c] + data[a:b] + data[c:])
    path = Path(convert('yolo', root)[0].ann_file)
    sample = load(path, pipeline=[dict(type='LoadImageFromFile'), dict(type='LoadOutlines')])[0]
    assert np.array_equal(sample['img'][..., 0] > 0, pixels_of(L_SHAPE))
    assert same(sample['gt_bboxes'].geometries[0], L_SHAPE)


def test_a_mask_follows_its_own_exif_rotation(root):
    write_one('masks', root)
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    save(root / 'masks' / 'a.png', np.rot90(pixels_of(L_SHAPE)).astype(np.uint8), exif=exif)
    assert same(objects_of(convert('masks', root)[0])[0][1], L_SHAPE)


def test_numbers_written_as_text(root):
    save(root / 'a.png')
    points = np.array(CORNERS).astype(str).tolist()
    save(root / 'a.json', labelme([shape(points=points)], imageWidth='80', imageHeight='50'))
    assert same(objects_of(convert('labelme', root)[0])[0][1], L_SHAPE)


def test_class_names_stay_text(root):
    save(root / 'a.png')
    save(root / 'a.json', labelme([shape(name) for name in NAMES]))
    dataset, summary = convert('labelme', root)
    assert [name for name, _ in objects_of(dataset)] == NAMES
    assert '[/bold] 自行车' in str(summary)


def test_nothing_is_overwritten_unasked_and_labels_never(root):
    save(root / 'a.png')
    labels, out = save(root / 'a.json', labelme([shape()])), save(root / 'coco.json', '"mine"')
    with pytest.raises(InputError, match='--overwrite'):
        convert_dataset('labelme', root, out)
    with pytest.raises(InputError, match='one of the label files'):
        convert_dataset('labelme', root, labels, overwrite=True)
    assert out.read_text() == '"mine"' and 'shapes' in labels.read_text()
    convert_dataset('labelme', root, out, overwrite=True)
    assert len(load(out)) == 1


@pytest.mark.parametrize('kind', [*KINDS, 'woodscape'])
def test_a_folder_of_something_else_is_refused(kind, root):
    save(root / 'a.png')
    with pytest.raises(InputError, match=f'^{root}: '):
        convert(kind, root)


# Splits


@given(st.permutations(range(10)), st.integers(0, 99))
def test_a_seeded_split_keeps_groups_whole_and_test_images_out(tmp_path, order, seed):
    arguments = support.write_coco(tmp_path, []) | dict(serialize_data=False)
    images = [dict(id=i, file_name='a.png', group=i // 2) for i in range(10)]
    held = dict(id=99, file_name='a.png', split='test')

    def ids(records, split):
        support.write_coco(tmp_path, [], images=[*records, held])
        dataset = CocoPolygonDataset(**arguments, split=split, val_ratio=0.2, seed=seed)
        return sorted(dataset.get_data_info(i)['img_id'] for i in range(len(dataset)))

    first, second = ids(images, 'val')
    assert first // 2 == second // 2
    assert ids([images[i] for i in order], 'train') == sorted(set(range(10)) - {first, second})
