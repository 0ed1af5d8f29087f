"""Masks as public datasets and labelling tools store them."""

import cv2
import numpy as np
import pytest
from labelled import L_SHAPE, convert, converted, objects_of, paletted, pixels_of, same, save
from PIL import Image, PngImagePlugin

from mmcrrs.data_tools.convert import convert_dataset
from mmcrrs.errors import InputError

VOC_PALETTE = np.zeros((256, 3), np.uint8)
VOC_PALETTE[[1, 2, 7, 15]] = (128, 0, 0), (0, 128, 0), (128, 128, 128), (192, 128, 128)
VOC_PALETTE[255] = 224, 224, 192
TWO = [('object', 100, 0), ('object', 110, 0)]


def blocks(*values, dtype=np.uint8):
    """Separate blocks with these ids, of 100, 110, 120, ... pixels."""
    ids = np.zeros((50, 80), dtype)
    for number, value in enumerate(values):
        ids[5 : 15 + number, 13 * number : 13 * number + 10] = value
    return ids


@pytest.mark.parametrize(
    'image, mask, split',
    [
        ('PNGImages/Ped1.png', 'PedMasks/Ped1_mask.png', None),
        ('images/a_img.jpg', 'masks/a_mask.png', None),
        ('images/a.jpg', 'masks/a.jpg.png', None),
        ('valid/images/a.jpg', 'valid/masks/a.png', 'val'),
        ('images/val/a.jpg', 'masks/val/a.png', 'val'),
        ('test/a.jpg', 'test/a_mask.png', 'test'),
    ],
)
def test_layouts(tmp_path, image, mask, split):
    save((root := tmp_path / 'set') / image)
    save(root / mask, blocks(1, 2))
    assert converted('masks', root) == {image: (split, TWO)}


def test_folders_and_a_class_can_be_given(tmp_path):
    save((root := tmp_path / 'set') / 'raw' / 'photos' / 'a.png')
    save(tmp_path / 'drawn' / 'a.png', blocks(1))
    with pytest.raises(InputError, match='--images and --masks'):
        converted('masks', root)
    found = converted('masks', root, images='raw/photos', masks=tmp_path / 'drawn', class_name='ox')
    assert found == {'raw/photos/a.png': (None, [('ox', 100, 0)])}


def test_two_masks_of_one_image_are_refused(tmp_path):
    for name in ('images/a.png', 'masks/a.png', 'masks/a_mask.png'):
        save(tmp_path / 'set' / name)
    with pytest.raises(InputError, match='both a and a_mask label a'):
        converted('masks', tmp_path / 'set')


@pytest.mark.parametrize('above', [('', ''), ('leftImg8bit_trainvaltest/', 'gtFine_trainvaltest/')])
def test_cityscapes(tmp_path, above):
    root, expected = tmp_path / 'set', {}
    street = [('__ignore__', 150, 1), ('car', 110, 1), ('car', 120, 0), ('car', 130, 0)]
    for split in ('train', 'val', 'test'):
        image = f'{above[0]}leftImg8bit/{split}/ulm/ulm_0_19_leftImg8bit.png'
        start = f'{above[1]}gtFine/{split}/ulm/ulm_0_19_gtFine'
        values = (1, 3) if split == 'test' else (7, 26, 26000, 26001, 24000, 29000)
        save(root / image)
        save(root / f'{start}_instanceIds.png', blocks(*values, dtype=np.uint16))
        save(root / f'{start}_labelIds.png', blocks(7, 26))
        save(root / f'{start}_color.png')
        save(root / f'{start}_polygons.json', dict(objects=[]))
        if split != 'test':
            expected[image] = (split, [*street, ('person', 140, 0)])
    assert converted('masks', root) == expected
    dataset, _ = convert('masks', root)
    assert sum(o['ignore_flag'] for o in dataset.get_data_info(0)['instances']) == 2


def test_cityscapes_as_cvat_exports_it(tmp_path):
    image, root = 'imgsFine/leftImg8bit/default/a_leftImg8bit.png', tmp_path / 'set'
    save(root / image)
    save(root / 'gtFine/default/a_gtFine_instanceIds.png', blocks(2001, dtype=np.uint16))
    save(root / 'label_colors.txt', '0 0 0 background\n0 9 0 tree\n9 0 0 stop sign\n')
    assert converted('masks', root) == {image: (None, [('stop sign', 100, 0)])}


def test_voc(tmp_path):
    root = tmp_path / 'set'
    for name, split in (('a', 'train'), ('b', 'val')):
        save(root / 'JPEGImages' / f'{name}.jpg')
        for folder, values in (('Object', (1, 2, 255)), ('Class', (15, 7, 255))):
            mask = paletted(blocks(*values), VOC_PALETTE)
            save(root / f'Segmentation{folder}' / f'{name}.png', mask)
        save(root / 'ImageSets' / 'Segmentation' / f'{split}.txt', f'{name}\n')
    save(root / 'ImageSets' / 'Segmentation' / 'trainval.txt', 'a\nb\n')
    save(root / 'ImageSets' / 'Main' / 'train.txt', 'b\n')
    objects = [('__ignore__', 120, 1), ('car', 110, 0), ('person', 100, 0)]
    expected = {'JPEGImages/a.jpg': ('train', objects), 'JPEGImages/b.jpg': ('val', objects)}
    assert converted('masks', root) == expected


def test_a_list_of_validation_images_is_kept_or_an_error(tmp_path):
    root = tmp_path / 'set'
    for name in 'ab':
        save(root / 'images' / f'{name}.png')
        save(root / 'masks' / f'{name}.png', blocks(1, 2))
    save(root / 'ImageSets' / 'val.txt', 'b')
    expected = {'images/a.png': ('train', TWO), 'images/b.png': ('val', TWO)}
    assert converted('masks', root) == expected
    save(root / 'ImageSets' / 'val.txt', 'c')
    with pytest.raises(InputError, match=r'val\.txt: nothing that it lists'):
        converted('masks', root)


def test_cvat_segmentation_masks(tmp_path):
    save((root := tmp_path / 'set') / 'JPEGImages' / 'a.jpg')
    save(root / 'SegmentationObject' / 'a.png', VOC_PALETTE[blocks(1, 2)])
    colours = np.uint8([[0, 0, 0], [250, 50, 83], [51, 221, 255]])
    save(root / 'SegmentationClass' / 'a.png', colours[blocks(2, 1)])
    lines = '# label:color_rgb:parts:actions\nbackground:0,0,0::\nnut:250,50,83::\n'
    save(root / 'labelmap.txt', lines + 'hex bolt:51,221,255::\n')
    save(root / 'ImageSets' / 'Segmentation' / 'default.txt', 'a\n')
    objects = [('hex bolt', 100, 0), ('nut', 110, 0)]
    assert converted('masks', root) == {'JPEGImages/a.jpg': (None, objects)}


def test_davis(tmp_path):
    root, expected = tmp_path / 'set', {}
    for clip, split in (('train', 'val'), ('bear', 'train')):
        save(root / (image := f'JPEGImages/480p/{clip}/00000.jpg'))
        mask = paletted(blocks(1, 1, 255), VOC_PALETTE)
        save(root / f'Annotations/480p/{clip}/00000.png', mask)
        save(root / 'ImageSets' / '2017' / f'{split}.txt', f'{clip}\n')
        expected[image] = (split, [('__ignore__', 120, 1), ('object', 210, 0)])
    assert converted('masks', root) == expected


@pytest.mark.parametrize(
    'values, as_classes',
    [
        ((255, 255), [('object', 100), ('object', 110)]),
        ((1, 1), [('object', 100), ('object', 110)]),
        ((1, 2, 1, 2), [('class_1', 100), ('class_1', 120), ('class_2', 110), ('class_2', 130)]),
    ],
)
def test_binary_and_semantic_masks_need_a_word_on_their_ids(tmp_path, values, as_classes):
    save((root := tmp_path / 'set') / 'images' / 'a.png')
    save(root / 'masks' / 'a.png', blocks(*values))
    with pytest.raises(InputError, match=r'a\.png: .*--ids classes.*--ids objects'):
        converted('masks', root)
    assert [o[:2] for o in converted('masks', root, ids='classes')['images/a.png'][1]] == as_classes
    assert len(converted('masks', root, ids='objects')['images/a.png'][1]) == len(set(values))


def test_semantic_masks_show_by_the_mix_of_their_ids(tmp_path):
    root = tmp_path / 'set'
    for number, values in enumerate([(1, 2, 1), (2, 3), (1, 3), (3,), (2,), (1, 2, 3)]):
        save(root / 'images' / f'{number}.png')
        save(root / 'masks' / f'{number}.png', blocks(*values))
    with pytest.raises(InputError, match='--ids classes'):
        converted('masks', root)


def test_an_object_in_two_parts_among_others_stays_one(tmp_path):
    save((root := tmp_path / 'set') / 'images' / 'a.png')
    save(root / 'masks' / 'a.png', blocks(1, 2, 1))
    assert [area for _, area, _ in converted('masks', root)['images/a.png'][1]] == [110, 220]


def test_soft_edges_are_cut_at_half_height_or_refused(tmp_path):
    disc = cv2.circle(np.zeros((500, 800), np.uint8), (400, 250), 150, 255, -1)
    soft = cv2.resize(disc, (80, 50), interpolation=cv2.INTER_AREA)
    save((root := tmp_path / 'set') / 'images' / 'a.png')
    for mask in (soft, np.dstack([np.full((50, 80, 3), 200, np.uint8), soft])):
        save(root / 'masks' / 'a.png', mask)
        ((_, area, _),) = converted('masks', root)['images/a.png'][1]
        assert area == pytest.approx(np.pi * 15**2, rel=0.02)
    save(root / 'masks' / 'a.png', cv2.blur(blocks(100, 200), (3, 3)))
    with pytest.raises(InputError, match=r'a\.png: its edges are blended'):
        converted('masks', root)


def test_a_mask_ignores_xmp_as_its_image_does(tmp_path):
    info = PngImagePlugin.PngInfo()
    info.add_itxt('XML:com.adobe.xmp', '<rdf:Description tiff:Orientation="3"/>')
    for folder in ('images', 'masks'):
        save(tmp_path / 'set' / folder / 'a.png', pnginfo=info)
    assert same(objects_of(convert('masks', tmp_path / 'set')[0])[0][1], L_SHAPE)


def test_a_mask_of_the_stored_pixels_turns_with_its_photo(tmp_path):
    exif, stored = Image.Exif(), np.rot90(pixels_of(L_SHAPE)).astype(np.uint8)
    exif[0x0112] = 6
    save(tmp_path / 'set' / 'images' / 'a.jpg', stored, exif=exif)
    save(tmp_path / 'set' / 'masks' / 'a.png', stored)
    assert same(objects_of(convert('masks', tmp_path / 'set')[0])[0][1], L_SHAPE)


def test_the_file_of_classes_is_never_replaced(tmp_path):
    save(tmp_path / 'images' / 'a.png')
    save(tmp_path / 'masks' / 'a.png', blocks(1))
    classes = save(tmp_path / 'classes.json', {'1': 'car'})
    with pytest.raises(InputError, match='one of the label files'):
        convert_dataset('masks', tmp_path, classes, overwrite=True)
