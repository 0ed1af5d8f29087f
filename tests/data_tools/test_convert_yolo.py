"""YOLO datasets as CVAT, Roboflow, Darknet and labelImg lay them out."""

import numpy as np
import pytest
from labelled import converted, save, splits_of, yolo_row

from mmcrrs.errors import InputError

CAR = [('car', 640, 0)]


def write(root, *images, row=None):
    for image in images:
        save(root / image)
        labels = (root / image.replace('images', 'labels')).with_suffix('.txt')
        save(labels, row or yolo_row())


def write_cvat(root, *subsets):
    for name in subsets:
        write(root, f'images/{name}/a.png')
        save(root / f'{name}.txt', f'data/images/{name}/a.png\n')
    lines = [f'{name}: {name}.txt' for name in sorted(subsets)]
    save(root / 'data.yaml', '\n'.join([*lines, 'names:\n  0: car', 'path: .']))


@pytest.mark.parametrize('names', [('Train', 'Validation', 'Test'), ('train', 'valid', 'test')])
def test_cvat_subsets_are_the_split(tmp_path, names):
    write_cvat(root := tmp_path / 'set', *names)
    pairs = zip(names, ('train', 'val', 'test'), strict=True)
    assert converted('yolo', root) == {f'images/{n}/a.png': (split, CAR) for n, split in pairs}


def test_a_subset_of_another_name_needs_its_split(tmp_path):
    write_cvat(root := tmp_path / 'set', 'default')
    assert converted('yolo', root) == {'images/default/a.png': (None, CAR)}
    write_cvat(root, 'default', 'Validation')
    with pytest.raises(InputError, match='--split "default=train"'):
        converted('yolo', root)
    found = splits_of('yolo', root, split={'Default': 'train'})
    assert found == {'images/default/a.png': 'train', 'images/Validation/a.png': 'val'}


@pytest.mark.parametrize('with_data_file', [True, False])
def test_darknet_lists(tmp_path, with_data_file):
    write(root := tmp_path / 'set', 'obj_train_data/a.png', 'obj_valid_data/a.png')
    for name in ('train', 'valid'):
        save(root / f'{name}.txt', f'data/obj_{name}_data/a.png')
    save(root / 'obj.names', 'car\n')
    if with_data_file:
        lines = 'classes = 1\ntrain = data/train.txt\nvalid = data/valid.txt\n'
        save(root / 'obj.data', lines + 'names = data/obj.names\nbackup = backup/\neval = coco')
    expected = {'obj_train_data/a.png': ('train', CAR), 'obj_valid_data/a.png': ('val', CAR)}
    assert converted('yolo', root) == expected


@pytest.mark.parametrize(
    'folder, names',
    [
        ('images/{}', 'classes.txt'),
        ('images/{}', 'labels/classes.txt'),
        ('images/{}', 'labels/train/classes.txt'),
        ('{}/images', 'classes.txt'),
        ('{}', 'train/classes.txt'),
    ],
)
def test_a_list_of_classes_is_enough(tmp_path, folder, names):
    splits = {'train': 'train', 'valid': 'val', 'test': 'test'}
    expected = {f'{folder.format(name)}/a.png': (split, CAR) for name, split in splits.items()}
    write(root := tmp_path / 'set', *expected, row=yolo_row(1))
    save(root / names, '\ufefftraffic light\r\ncar \r\n\r\n')
    assert converted('yolo', root) == expected


def test_lists_of_classes_must_agree_and_have_no_gap(tmp_path):
    write(root := tmp_path / 'set', 'a.png')
    save(root / 'classes.txt', 'car\n\nbus')
    with pytest.raises(InputError, match='line 2 is empty'):
        converted('yolo', root)
    save(root / 'classes.txt', 'car\nbus')
    save(root / 'old' / 'classes.txt', 'bus')
    with pytest.raises(InputError, match='name different classes'):
        converted('yolo', root)


def test_a_count_of_classes_is_enough(tmp_path):
    write(root := tmp_path / 'set', 'images/a.png', row=yolo_row(1))
    save(root / 'data.yaml', 'nc: 2\ntrain: images')
    assert converted('yolo', root) == {'images/a.png': (None, [('class_1', 640, 0)])}


def test_path_wins_over_folders_beside_the_yaml(tmp_path):
    write(root := tmp_path / 'set', 'images/wrong.png', 'real/images/right.png')
    save(root / 'data.yaml', 'path: real\ntrain: images\nnames: [car]')
    assert list(converted('yolo', root)) == ['real/images/right.png']
    write(root, 'more/images/wrong.png')
    save(root / 'data.yaml', 'path: real\ntrain: more/images\nnames: [car]')
    with pytest.raises(InputError, match='more/images, are missing'):
        converted('yolo', root)


def test_roboflow_paths_stay_inside_the_export(tmp_path):
    write(tmp_path, 'train/images/other.png', 'set/train/images/a.png', 'set/valid/images/b.png')
    paths = 'train: ../train/images\nval: ../valid/images\ntest: ../test/images\n'
    save(tmp_path / 'set' / 'data.yaml', paths + "names: ['car']\nroboflow:\n  version: 2")
    found = splits_of('yolo', tmp_path / 'set')
    assert found == {'train/images/a.png': 'train', 'valid/images/b.png': 'val'}


@pytest.mark.parametrize(
    'image, lines',
    [
        ('0001.png', '/x/cam1/0001.png'),
        ('images/cam2/0001.png', '/x/images/cam1/0001.png'),
        ('images/0001.png', '/x/cam2/images/0001.png\n/x/cam1/images/0001.png'),
    ],
)
def test_a_listed_image_is_never_another_cameras(tmp_path, image, lines):
    write(root := tmp_path / 'cam2', image)
    save(root / 'all.txt', lines)
    save(root / 'data.yaml', 'train: all.txt\nnames: [car]')
    with pytest.raises(InputError, match=r'cam1/(images/)?0001\.png is missing'):
        converted('yolo', root)


@pytest.mark.parametrize(
    'val', ['../valid/images', 'other/images', 'images/val', 'val.txt', 'none']
)
def test_missing_validation_images_are_an_error(tmp_path, val):
    write(root := tmp_path / 'set', 'images/a.png')
    (root / 'none').mkdir()
    save(root / 'data.yaml', f'val: {val}\ntrain: images\nnames: [car]')
    with pytest.raises(InputError, match=f'the images of val, {val}, are missing'):
        converted('yolo', root)


@pytest.mark.parametrize(
    'settings',
    [
        'train: images\nval: images/b',
        'train: images/a\nval: images',
        'val: images/b',
        'train: images/a\nval: images/b\ntest: images/b',
    ],
)
def test_splits_that_overlap_keep_validation_images_out_of_training(tmp_path, settings):
    write(root := tmp_path / 'set', 'images/a/1.png', 'images/b/1.png')
    save(root / 'data.yaml', f'{settings}\nnames: [car]')
    assert splits_of('yolo', root) == {'images/a/1.png': 'train', 'images/b/1.png': 'val'}


@pytest.mark.parametrize(
    'files, cause',
    [
        (['images/train/a.jpg'], r'a\.txt: it could label .*a\.jpg or .*a\.png'),
        (['images/train/b.png', 'labels/b.txt'], r'b\.png: .*labels/b\.txt may hold its labels'),
        (['images/train/b.png', 'labels/train/b.png.txt'], r'b\.png\.txt may hold its labels'),
        (['images/val/b.png'], 'no val image has a label file'),
    ],
)
def test_labels_that_are_not_found_do_not_mean_no_objects(tmp_path, files, cause):
    write(root := tmp_path / 'set', 'images/train/a.png')
    save(root / 'classes.txt', 'car')
    for name in files:
        save(root / name, yolo_row() if name.endswith('.txt') else None)
    with pytest.raises(InputError, match=cause):
        converted('yolo', root)


def test_labels_beside_their_image_and_a_test_split_without_any(tmp_path):
    write(root := tmp_path / 'set', 'images/train/a.png')
    save(root / 'classes.txt', 'car')
    save(root / 'images' / 'train' / 'b.png')
    save(root / 'images' / 'train' / 'b.txt', yolo_row())
    save(root / 'images' / 'test' / 'a.png')
    assert converted('yolo', root) == {f'images/train/{n}.png': (None, CAR) for n in 'ab'}


@pytest.mark.parametrize(
    'settings, row, cause',
    [
        ('kpt_shape: [2, 2]', '0 .5 .5 .4 .4 .4 .4 .6 .6', 'kpt_shape'),
        ('', '0 .6 .6 .2 .2 .55 .55 .65 .6 0 0', 'pose keypoints'),
        ('', '0 .6 .6 .2 .2 .55 .55 1 .65 .6 1', 'pose keypoints'),
        ('', '0 .6 .6 .2 .2 .55 .55 2 0 0 0', 'pose keypoints'),
        ('', '0 .6 .6 .2 .2 .93 1', 'a confidence and a track id'),
        ('', '0 .6 .6 .2 .2 .93', 'A confidence, a track id'),
    ],
)
def test_rows_of_other_tasks_are_refused(tmp_path, settings, row, cause):
    write(root := tmp_path / 'set', 'images/a.png', row=row)
    save(root / 'data.yaml', f'names: [car]\n{settings}')
    with pytest.raises(InputError, match=cause):
        converted('yolo', root, boxes=True)


def test_outlines_of_one_length_are_no_poses(tmp_path):
    root, rng = tmp_path / 'set', np.random.default_rng(0)
    save(root / 'classes.txt', 'car')
    for count in (3, 4, 5, 8):
        angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
        ring = 4 * np.column_stack([np.cos(angles), np.sin(angles)])
        rows = [yolo_row(0, ring + centre) for centre in rng.uniform((30, 20), (45, 30), (9, 2))]
        write(root, 'a.png', row='\n'.join(rows))
        area = round(8 * count * np.sin(2 * np.pi / count))
        assert converted('yolo', root)['a.png'][1] == [('car', area, 0)] * 9
    write(root, 'a.png', row='0 .5 .5 .25 .5 .5 1')
    assert converted('yolo', root, polygons=True)['a.png'][1] == [('car', 250, 0)]
