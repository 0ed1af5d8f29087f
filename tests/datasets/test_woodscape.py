import json
import shutil

import cv2
import numpy as np
import pytest
import shapely
from support import box_ring, photo

from mmcrrs.datasets import WoodScapeDataset
from mmcrrs.datasets.records import NO_CLASS, read_instances
from mmcrrs.errors import InputError

RING = box_ring(10, 10, 30, 20)


def piece(tag, ring=RING, **more):
    return dict(tags=[tag], segmentation=ring, **more)


def write(root, files):
    for folder in ('rgb_images', 'instance_annotations'):
        (root / folder).mkdir(exist_ok=True)
    for name, pieces in files.items():
        cv2.imwrite(str(root / f'rgb_images/{name}.png'), photo(name))
        body = dict(image_width=64, image_height=48, annotation=pieces, job_id=1)
        (root / f'instance_annotations/{name}.json').write_text(json.dumps({'any key': body}))
    return str(root)


def read(root, pieces, **arguments):
    dataset = WoodScapeDataset(data_root=write(root, {'00001_FV': pieces}), **arguments)
    return read_instances(dataset.get_data_info(0)['instances'])


def names(dataset):
    return [dataset.get_data_info(i)['img_path'][-12:-4] for i in range(len(dataset))]


def test_tags_map_to_the_eight_classes(tmp_path, log):
    tags = [
        'rider',
        'bicycle',
        'Van',
        'motorcycle',
        'bus',
        'train/tram',
        'truck',
        'traffic_light_red',
    ]
    others = [piece('trailer'), piece('sky', 'never parsed'), piece('ufo'), piece('ufo')]
    _, labels, ignored = read(tmp_path, [*map(piece, tags), *others])
    assert labels.tolist() == [*range(8), NO_CLASS]
    assert ignored.tolist() == [False] * 8 + [True]
    assert "2 x unknown tag 'ufo'" in log()
    assert 'sky' not in log()


@pytest.mark.parametrize(
    ('states', 'ignored'),
    [
        (None, False),
        ([], False),
        ({'vehicle-occlusion': {'id': 'occluded-26-50'}}, False),
        ({'vehicle-occlusion': {'id': 'occluded-51-75'}}, True),
        ({'person-occlusion': {'id': 'occluded-76-99'}}, True),
        ({'person-depiction': {'id': 'depiction-yes'}}, True),
        ({'behind-glass': {'id': 'glass-yes'}}, True),
        ({'behind-glass': {'id': 'glass-no'}, 'position': {'id': 'sitting-yes'}}, False),
    ],
)
def test_states_make_ignore_regions(tmp_path, states, ignored):
    assert read(tmp_path, [piece('car', states=states)])[2].tolist() == [ignored]


def test_pieces_of_one_group_and_class_are_one_object(tmp_path):
    far = box_ring(40, 10, 50, 20)
    pieces = [
        piece('car', group_id='a'),
        piece('rider', group_id='b'),
        piece('bicycle', group_id='b'),
        piece('car', far, group_id='a'),
        piece('bus', group_id=''),
        piece('bus', far, group_id=''),
    ]
    outlines, labels, _ = read(tmp_path, pieces)
    assert labels.tolist() == [2, 0, 1, 4, 4]
    assert shapely.area(outlines).tolist() == [300, 200, 200, 200, 100]


def test_a_config_can_pick_or_redefine_classes(tmp_path):
    pieces = [piece('car'), piece('pole'), piece('trailer'), piece('person')]
    assert read(tmp_path, pieces, metainfo=dict(classes=['car']))[1].tolist() == [0, NO_CLASS]
    own = dict(post=['pole'], vehicle=['car', 'trailer'])
    assert read(tmp_path, pieces, class_tags=own)[1].tolist() == [1, 0, 1]
    with pytest.raises(InputError, match=r"\['persno'\] are not among its classes, \['person'"):
        read(tmp_path, pieces, metainfo=dict(classes=['car', 'persno', 'bus']))
    with pytest.raises(InputError, match=r"tags \['polle'\] are neither"):
        read(tmp_path, pieces, class_tags=dict(post=['polle']))


def test_a_cut_file_stops_the_run_and_a_two_point_outline_is_dropped(tmp_path, log):
    files = {f'{i:05}_FV': [piece('car')] for i in range(10)}
    files['00003_FV'].append(piece('person', [[1, 1], [5, 5]]))
    root = write(tmp_path, files)
    assert len(WoodScapeDataset(data_root=root).get_data_info(3)['instances']) == 1
    assert 'Dropped 1 degenerate shape(s)' in log()
    assert '00003_FV.json: annotation 1 (person) has no area' in log()
    cut = tmp_path / 'instance_annotations/00007_FV.json'
    cut.write_text(cut.read_text()[:-20])
    with pytest.raises(InputError, match=r'00007_FV\.json: not valid JSON'):
        WoodScapeDataset(data_root=root)


@pytest.mark.parametrize(
    'layout', [dict(indent=2), dict(separators=(',', ' : ')), dict(sort_keys=True)]
)
def test_any_layout_of_the_json_reads_the_same(tmp_path, layout):
    pieces = [
        piece('car', note='"segmentation": [[0, 0]]', kind='segmentation'),
        piece('sky', [{'x': 1}]),
        piece('sky', None),
        piece('bus', box_ring(1.5, 2e-1, 9, 9)),
    ]
    root = write(tmp_path, {'1_FV': pieces})
    path = tmp_path / 'instance_annotations/1_FV.json'
    path.write_bytes(
        json.dumps(json.loads(path.read_text()), **layout).replace('\n', '\r\n').encode('utf-8-sig')
    )
    instances = WoodScapeDataset(data_root=root).get_data_info(0)['instances']
    assert [instance['bbox'] for instance in instances] == [[10, 10, 30, 20], [1.5, 0.2, 9, 9]]


def test_every_problem_is_reported_at_once(tmp_path):
    root = write(tmp_path, {'1_FV': [], '2_FV': [], '3_FV': [dict(tags=['car'])], '4_FV': []})
    (tmp_path / 'rgb_images/1_FV.png').unlink()
    cv2.imwrite(str(tmp_path / 'rgb_images/2_FV.png'), np.zeros((5, 5, 3), np.uint8))
    with pytest.raises(InputError) as error:
        WoodScapeDataset(data_root=root)
    first, second, third = str(error.value).splitlines()
    assert first.endswith('1_FV.png is missing')
    assert second.endswith('is 5x5, but its record says 64x48')
    assert third.endswith("3_FV.json: the key 'segmentation' is missing")
    assert len(WoodScapeDataset(data_root=root, strict=False)) == 1


def test_with_no_data_it_says_what_to_do(tmp_path):
    with pytest.raises(InputError, match=r'(?s)woodscape\.valeo\.com.*rgb_images.*make demo'):
        WoodScapeDataset(data_root=str(tmp_path / 'nothing'))


def test_a_split_list_as_windows_saves_it(tmp_path):
    root = write(tmp_path, {f'{i:05}_RV': [] for i in range(4)})
    (tmp_path / 'rgb_images/00002_RV.png').rename(tmp_path / 'rgb_images/00002_RV.PNG')
    (tmp_path / 'val.txt').write_bytes(
        '00002_RV.png\r\n\r\nrgb\\00000_rv.png \r\n'.encode('utf-8-sig')
    )
    dataset = WoodScapeDataset(data_root=root, ann_file='val.txt')
    assert names(dataset) == ['00002_RV', '00000_RV']
    assert dataset.get_data_info(0)['camera'] == 'RV'
    (tmp_path / 'val.txt').write_text('00009_RV.png')
    with pytest.raises(InputError, match=r'val\.txt: 00009_rv has no file'):
        WoodScapeDataset(data_root=root, ann_file='val.txt')


def test_the_seeded_split_is_a_partition_into_blocks(tmp_path):
    root = write(tmp_path, {f'{i:05}_FV': [] for i in range(120, 320)})
    train, val, *others = (
        names(WoodScapeDataset(data_root=root, split=split, val_ratio=0.2, seed=seed))
        for split, seed in (('train', 0), ('val', 0), ('val', 1), ('val', 3), ('val', 4))
    )
    assert sorted(train + val) == [f'{i:05}_FV' for i in range(120, 320)]
    assert [int(name[:5]) - int(val[0][:5]) for name in val] == list(range(40))
    assert any(other != val for other in others)


def test_the_archives_read_as_they_unpack(scenes, tmp_path):
    inner = dict(calibration_data='calibration')
    for folder in ('rgb_images', 'instance_annotations', 'calibration_data'):
        shutil.copytree(scenes / folder, tmp_path / folder / inner.get(folder, folder))
        (tmp_path / folder / 'class_info.json').write_text('{"classes": []}')
        (tmp_path / folder / 'readme.txt').write_text('Read me.')
        # The test set's numbers start again.
        shutil.copytree(scenes / folder, tmp_path / folder / f'{inner.get(folder, folder)}(test)')
    (tmp_path / 'calibration_data/calibration/00000_FV_copy.json').write_text('no frame')

    def content(root):
        dataset = WoodScapeDataset(data_root=str(root), split='train')
        return [
            dict(dataset.get_data_info(i), img_path=None, calibration=None)
            for i in range(len(dataset))
        ]

    assert content(tmp_path) == content(scenes) != []
    assert all('lens' in record for record in content(tmp_path))
    shutil.copy(scenes / 'rgb_images/00001_FV.png', tmp_path / 'rgb_images')
    with pytest.raises(InputError, match=r'00001_FV\.png has the same name'):
        content(tmp_path)


def test_a_calibration_of_other_proportions_is_not_stretched_unasked(scenes, tmp_path):
    root = write(tmp_path, {'1_FV': []})
    cv2.imwrite(f'{root}/rgb_images/1_FV.png', photo(0, (48, 48)))
    (tmp_path / 'instance_annotations/1_FV.json').write_text('{"": {"annotation": []}}')
    arguments = dict(data_root=root, calibration=str(scenes / 'calibration_data/00001_FV.json'))
    with pytest.raises(InputError, match=r'1_FV\.png: it is 48x48, .* 160x121 .*stretched=True'):
        WoodScapeDataset(**arguments)
    lens = WoodScapeDataset(**arguments, stretched=True).get_data_info(0)['lens']
    assert lens.center == pytest.approx((24, 24), abs=0.3)


def test_synthetic_scenes_come_with_their_lens(scenes):
    record = WoodScapeDataset(data_root=str(scenes)).get_data_info(0)
    assert record['lens'].center == pytest.approx((80.49, 60.1), abs=0.2)
