import json
import shutil

import cv2
import numpy as np
import pytest
import shapely
from mmdet.registry import DATASETS
from painted import CLASSES, painted_ious, write_painted_set
from pycocotools.coco import COCO
from support import tool

from mmcrrs.apis import load_config, score_predictions
from mmcrrs.cameras.calibration import read_lens
from mmcrrs.cameras.lens import WOODSCAPE_FRONT
from mmcrrs.data_tools.make_config import make_config
from mmcrrs.data_tools.warp_dataset import warp_dataset
from mmcrrs.datasets import CocoPolygonDataset
from mmcrrs.datasets.coco_file import CocoFile
from mmcrrs.datasets.records import read_instances
from mmcrrs.errors import InputError


@pytest.fixture
def source(tmp_path):
    return write_painted_set(tmp_path / 'fotos é')


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def records(root):
    dataset = CocoPolygonDataset(
        data_root=str(root),
        ann_file='val.json',
        data_prefix=dict(img='images'),
        metainfo=dict(classes=CLASSES),
    )
    return [dataset.get_data_info(index) for index in range(len(dataset))]


def files(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob('*.*')}


def test_a_saved_file_is_scored_against_it_with_its_lens(source, tmp_path):
    warp_dataset(source, tmp_path / 'out', width=320)
    found = shutil.copy(truth := tmp_path / 'out/val.json', tmp_path / 'found.json')
    edit(found, lambda content: [a.update(score=1) for a in content['annotations']])
    assert score_predictions(found, truth)['polygon/mAP'] == 1


def test_both_readers_find_the_painted_shapes(source, tmp_path, capsys):
    out = tmp_path / 'new' / 'out'
    tool('warp_dataset').main([str(source), str(out), '--width', '640', '--views', '2'])
    assert 'left out' in capsys.readouterr().out
    ious, holes = [], 0
    for record in records(out):
        assert record['lens'] == WOODSCAPE_FRONT.resized(640, 483)
        outlines, labels, _ = read_instances(record['instances'])
        ious += [iou for _, iou in painted_ious(cv2.imread(record['img_path']), outlines, labels)]
        holes += shapely.get_num_interior_rings(shapely.get_parts(outlines[labels == 2])).any()
    assert len(ious) >= 20
    assert min(ious) >= 0.95
    assert holes >= 5
    coco = COCO(out / 'val.json')
    assert [(i['source_id'], i['license']) for i in coco.imgs.values()] == [
        (n // 2, 4) for n in range(8)
    ]
    for annotation in (a for a in coco.anns.values() if a['area'] > 2000):
        image = cv2.imread(str(out / 'images' / coco.imgs[annotation['image_id']]['file_name']))
        lit, mask = (
            image[..., annotation['category_id'] // 10 - 1] > 127,
            coco.annToMask(annotation),
        )
        assert (lit & mask).sum() / (lit | mask).sum() >= 0.95
        assert annotation['area'] == pytest.approx(mask.sum(), rel=0.02)
        assert annotation['bbox'] == pytest.approx(cv2.boundingRect(mask), abs=4)


def test_the_seed_fixes_every_byte(source, tmp_path):
    for name, seed in (('a', 0), ('b', 0), ('c', 1)):
        warp_dataset(source, tmp_path / name, width=96, seed=seed)
    assert files(tmp_path / 'a') == files(tmp_path / 'b') != files(tmp_path / 'c')


def test_crowds_stay_crowds_and_every_object_is_counted(source, tmp_path):
    def change(content):
        content['annotations'][0]['iscrowd'] = 1
        for ring in ([0, 140, 9, 140, 9, 150], [200, 150, 201, 150, 200, 151], [5, 5, 6, 6, 7, 7]):
            content['annotations'].append(dict(image_id=0, category_id=20, segmentation=[ring]))

    edit(source, change)
    counts = warp_dataset(source, tmp_path / 'out', width=160, views=12)
    written = json.loads((tmp_path / 'out' / 'val.json').read_text())['annotations']
    images, objects, unseen, slivers, degenerate = counts.values()
    assert (images, objects, degenerate) == (48, len(written), 1)
    assert min(unseen, slivers) > 0
    assert objects + unseen + slivers == 14 * 12
    first = [a for a in written if a['category_id'] == 10 and a['image_id'] <= 12]
    assert first
    assert [a for a in written if a['iscrowd']] == first
    assert sum(CocoFile(tmp_path / 'out' / 'val.json').ignored()) == len(first)


@pytest.mark.parametrize(
    ('name', 'text'),
    [
        ('mei.yaml', 'K: [400, 1, 335, 0, 398, 228, 0, 0, 1]\nD: [0, 0.1, 0.002, 0]\nxi: 1.5'),
        ('ds.yaml', 'camera_model: ds\nintrinsics: [-0.2, 0.6, 140, 140, 335, 228]'),
        ('eucm.yaml', 'camera_model: eucm\nintrinsics: [0.6, 1.1, 180, 180, 335, 228]'),
        ('ocam.txt', '3 -170 0 0.002\n2 260 160\n228 335\n1.01 0.002 0\n480 640'),
    ],
    ids=['mei', 'ds', 'eucm', 'ocam'],
)
def test_photos_are_warped_through_omnidirectional_lenses(source, tmp_path, name, text):
    (path := tmp_path / name).write_text(text + '\nresolution: [640, 480]' * name.endswith('yaml'))
    counts = warp_dataset(source, tmp_path / 'out', calibration=path, width=160)
    assert counts['objects'] > 0
    assert records(tmp_path / 'out')[0]['lens'] == read_lens(path).resized(160, 120)


def test_an_opencv_calibration_is_carried_over(source, tmp_path):
    lens = dict(image_size=[640, 480], K=[180, 1, 335, 0, 178, 228, 0, 0, 1], D=[0.02, -0.01, 0, 0])
    (tmp_path / 'lens.json').write_text(json.dumps(lens))
    (tmp_path / 'out').mkdir()
    warp_dataset(source, tmp_path / 'out', calibration=tmp_path / 'lens.json', width=160)
    assert records(tmp_path / 'out')[0]['lens'] == read_lens(tmp_path / 'lens.json').resized(
        160, 120
    )
    with pytest.raises(InputError, match='ordinary photos'):
        warp_dataset(tmp_path / 'out' / 'val.json', tmp_path / 'again')
    (tmp_path / 'out' / 'images' / 'calibration.json').unlink()
    with pytest.raises(InputError, match=r'calibration\.json: No such file'):
        records(tmp_path / 'out')


def test_a_folder_with_files_is_left_alone(source):
    before = files(source.parent)
    with pytest.raises(InputError, match='not empty'):
        warp_dataset(source, source.parent)
    assert files(source.parent) == before


def test_a_photo_that_fails_late_leaves_nothing(source, tmp_path):
    photo = source.parent / 'images' / '3.png'
    data = np.frombuffer(photo.read_bytes(), np.uint8).copy()
    data[100:-100] = 0
    photo.write_bytes(data.tobytes())
    with pytest.raises(InputError, match=r'3\.png'):
        warp_dataset(source, tmp_path / 'sets' / 'out', width=64)
    assert list((tmp_path / 'sets').iterdir()) == []


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (dict(views=0), 'views'),
        (dict(seed=-1), 'seed'),
        (dict(width=10**6), 'width'),
        (dict(images='nowhere'), 'is not in .*nowhere'),
        (dict(calibration='none.json'), r'none\.json'),
    ],
)
def test_bad_arguments_are_refused(source, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        warp_dataset(source, tmp_path / 'out', **options)
    assert not (tmp_path / 'out').exists()


@pytest.mark.parametrize('marked', [False, True])
def test_a_config_validates_on_views_of_its_own_validation_photos(marked, source, tmp_path):
    def as_converted(content):
        for index, image in enumerate(content['images']):
            image['file_name'] = f'images/{image["file_name"]}'
            image.update({'split': 'val' if index == 2 else 'train'} if marked else {})

    def ids(root):
        loader = load_config(tmp_path / 'mine.py', data_root=root).val_dataloader
        dataset = DATASETS.build(loader.dataset)
        return [dataset.get_data_info(index)['img_id'] for index in range(len(dataset))]

    edit(source, as_converted)
    make_config(source, tmp_path / 'mine.py')
    warp_dataset(source, tmp_path / 'out', width=96, views=3)
    views = COCO(tmp_path / 'out/val.json').imgs
    assert [views[key]['source_id'] for key in ids(tmp_path / 'out')] == ids(source.parent) * 3


def test_model_labelled_outlines_stay_so(source, tmp_path):
    def mark(content):
        for label in content['annotations']:
            label.update(dict(labelled_by='a model') if label['category_id'] == 10 else {})

    edit(source, mark)
    warp_dataset(source, tmp_path / 'out', width=160)
    written = json.loads((tmp_path / 'out' / 'val.json').read_text())['annotations']
    marks = {(label['category_id'] == 10, label.get('labelled_by')) for label in written}
    assert marks == {(True, 'a model'), (False, None)}
