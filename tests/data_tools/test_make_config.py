import json
import shutil
from pathlib import Path

import pytest
import support
from labelled import NAMES, SIZE, labelme, objects_of, save, shape
from mmdet.registry import DATASETS
from mmengine import Config

from mmcrrs.apis import load_config, make_config, run_test, run_training
from mmcrrs.config.pipelines import get_img_scale
from mmcrrs.config.walking import LOADERS, nested_dicts
from mmcrrs.data_tools.convert import convert_dataset
from mmcrrs.errors import InputError

MASK_PEER = support.CONFIGS / 'coco' / 'resnet18_rtmdet_ins_cpu.py'
SEVERAL_SETS = support.CONFIGS / 'coco' / 'dinov2_s_street_blocks.py'
SHIPPED = sorted(
    {p for p in support.CONFIGS.rglob('*.py') if '_base_' not in p.parts}
    - {MASK_PEER, SEVERAL_SETS}
)


def write_data(folder, names=('car', 'bus'), count=10):
    for number in range(1, count + 1):
        save(folder / 'photos' / f'{number}.png', support.photo(f'{folder} {number}', SIZE))
        shapes = [shape(name) for name in names]
        save(folder / 'photos' / f'{number}.json', labelme(shapes, f'{number}.png'))
    convert_dataset('labelme', folder / 'photos', folder / 'coco.json')
    return folder / 'coco.json'


@pytest.fixture(scope='module')
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp('own'))


def build(cfg, loader):
    for node in nested_dicts(cfg[loader]):
        if 'ann_file' in node:
            node['serialize_data'] = False  # It runs the garbage collector, which is slow.
    return DATASETS.build(cfg[loader].dataset)


def images_of(cfg, loader):
    dataset = build(cfg, loader)
    return {Path(dataset.get_data_info(i)['img_path']).resolve() for i in range(len(dataset))}


def pipelines(cfg, loader):
    return [node['pipeline'] for node in nested_dicts(cfg[loader]) if 'pipeline' in node]


@pytest.mark.parametrize(
    'base',
    [p for p in SHIPPED if p.parent.name != 'ablations' or p.stem in ('box_yolox', 'rays_36')],
    ids=lambda path: path.stem,
)
def test_a_shipped_base_keeps_its_pipelines_and_gets_the_data(data, tmp_path, base):
    make_config(data, tmp_path / 'own.py', base=base)
    cfg = load_config(tmp_path / 'own.py')
    original = load_config(base, {'img_scale': get_img_scale(cfg)} if 'dinov2' in base.name else {})
    assert cfg.model.bbox_head.num_classes == 2
    assert all(pipelines(cfg, loader) == pipelines(original, loader) for loader in LOADERS)
    datasets = [build(cfg, loader) for loader in LOADERS]
    assert [len(dataset) for dataset in datasets] == [8, 2, 2]
    assert all(dataset.metainfo['classes'] == ('bus', 'car') for dataset in datasets)
    assert str(support.ROOT) not in (tmp_path / 'own.py').read_text()


def test_it_works_from_any_folder_and_after_the_data_moves(tmp_path, monkeypatch, capsys):
    write_data(tmp_path / "it's {{ fileDirname }}")
    monkeypatch.chdir(tmp_path / "it's {{ fileDirname }}")
    support.tool('make_config').main(['coco.json', '../my config.py', '--classes', 'car'])
    assert "mmcrrs train '../my config.py'" in capsys.readouterr().out
    monkeypatch.chdir(tmp_path)
    assert len(Path('my config.py').read_text().splitlines()) <= 13
    cfg = load_config('my config.py')
    assert (cfg.model.bbox_head.num_classes, cfg.train_cfg.max_epochs) == (1, 500)  # A step each.
    train, val = images_of(cfg, 'train_dataloader'), images_of(cfg, 'val_dataloader')
    assert (len(train), len(val), len(train | val)) == (8, 2, 10)
    Path("it's {{ fileDirname }}").rename('moved')
    moved = images_of(load_config('my config.py', data_root='moved'), 'val_dataloader')
    assert moved == {tmp_path / 'moved' / 'photos' / path.name for path in val}


def test_the_split_is_the_files_own_unless_a_ratio_is_given(data, tmp_path):
    content = json.loads(data.read_text())
    for image, split in zip(content['images'], ['val', 'test', *['train'] * 8], strict=True):
        image['split'] = split
    marked = save(tmp_path / 'marked.json', content)

    def val(**options):
        make_config(marked, tmp_path / 'own.py', images=data.parent, overwrite=True, **options)
        return {path.stem for path in images_of(load_config(tmp_path / 'own.py'), 'val_dataloader')}

    assert val() == {'1'}
    first, second = val(val_ratio=1 / 3), val(val_ratio=1 / 3, seed=1)
    assert {len(first), len(second)} <= {2, 3, 4} and first != second and '10' not in first | second


def test_a_validation_file_may_lack_a_class(tmp_path):
    train, val = write_data(tmp_path / 'train', count=2), write_data(tmp_path / 'val', ['car'], 1)
    assert "in val: ['bus']" in make_config(train, tmp_path / 'own.py', val=val)
    cfg = load_config(tmp_path / 'own.py')
    assert images_of(cfg, 'test_dataloader') == {tmp_path / 'val' / 'photos' / '1.png'}
    assert objects_of(build(cfg, 'val_dataloader'))[0][0] == 'car'


def test_class_names_stay_text_through_training_and_its_dump(tmp_path):
    data, work = write_data(tmp_path, NAMES, 5), tmp_path / 'work'
    make_config(data, tmp_path / 'own.py', base='demo.py', classes=NAMES)
    metrics = run_training(
        load_config(tmp_path / 'own.py', support.TINY, work_dir=work, max_epochs=1)
    )
    assert [key for key in metrics if '/class/' in key] == [f'polygon/class/{n}' for n in NAMES]
    dumps = [work / 'own.py', *work.rglob('config.py')]
    assert len(dumps) == 2
    for dump in dumps:
        assert Config.fromfile(dump).train_dataloader.dataset.metainfo.classes == NAMES
    again = run_test(load_config(dumps[0]), work, show_dir=tmp_path / 'pictures')
    assert again.keys() >= metrics.keys() and len(list((tmp_path / 'pictures').iterdir())) == 1


@pytest.mark.parametrize(
    'options, cause',
    [
        (dict(classes=['car', 'persno']), r"\['persno'\] are not among its own, \['bus', 'car'\]"),
        (dict(images='nowhere'), 'photos/1.png is not in .*nowhere'),
        (dict(val_ratio=20), 'between 0 and 1'),
        (dict(val='val.json', val_ratio=0.1), 'not both'),
        (dict(base='nosuch.py'), 'no such config'),
        (dict(base=MASK_PEER), "rtmdet_ins_cpu.py: it trains on MMDetection's masks"),
    ],
)
def test_bad_arguments_write_nothing(data, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        make_config(data, tmp_path / 'own.py', **options)
    assert not list(tmp_path.iterdir())


def test_a_config_is_not_overwritten_unasked(data, tmp_path):
    mine = save(tmp_path / 'own.py', '# mine')
    with pytest.raises(InputError, match='--overwrite'):
        make_config(data, mine)
    with pytest.raises(InputError, match='it is the base'):
        make_config(data, mine, base=mine, overwrite=True)
    assert mine.read_text() == '# mine'


@pytest.mark.parametrize(
    'marks',
    [('Train', 'Val', 'Test'), ('train', 'valid', 'test'), ('training', 'validation', 'TESTING')],
)
def test_the_files_split_is_kept_however_it_is_spelt(data, tmp_path, marks):
    content = json.loads(data.read_text())
    for image, index in zip(content['images'], [1, 2, 2, *[0] * 7], strict=True):
        image['split'] = marks[index]
    make_config(save(tmp_path / 'marked.json', content), tmp_path / 'own.py', images=data.parent)
    train, val = (images_of(load_config(tmp_path / 'own.py'), name) for name in LOADERS[:2])
    names = [Path(image['file_name']).name for image in content['images']]
    assert ({p.name for p in train}, {p.name for p in val}) == (set(names[3:]), {names[0]})


@pytest.mark.parametrize(
    ('marks', 'options', 'cause'),
    [
        (['val', 'test', None], {}, r'1 image\(s\) have no split.*--val-ratio'),
        (['train', 'test', None], {}, 'have no split'),
        (['val', 'holdout', 'train'], dict(val_ratio=0.2), "got 'holdout'"),
        (['val', 'test', 'train'], dict(val='marked.json'), 'marked test or val'),
    ],
)
def test_half_a_split_is_an_error(data, tmp_path, monkeypatch, marks, options, cause):
    monkeypatch.chdir(tmp_path)
    content = json.loads(data.read_text())
    for image, mark in zip(content['images'], [*marks, *['train'] * 7], strict=True):
        image.update(split=mark, file_name=str(data.parent / image['file_name']))
    with pytest.raises(InputError, match=rf'marked\.json: .*{cause}'):
        make_config(save(tmp_path / 'marked.json', content), 'own.py', **options)


@pytest.mark.parametrize(
    'storage',
    [
        '/data/upload/3/{}',
        '../../label-studio/data/media/upload/3/{}',
        'C:\\Users\\x\\media\\{}',
        '/data/local-files/?d=shots%2F{}',
        's3://bucket/shots/{}',
    ],
)
def test_label_studios_storage_paths_are_found_by_name(data, tmp_path, storage):
    content = json.loads(data.read_text())
    for image in content['images']:
        image['file_name'] = storage.format(Path(image['file_name']).name)
    shutil.copytree(data.parent / 'photos', tmp_path / 'images')
    for images in (None, tmp_path / 'images'):
        result = save(tmp_path / 'result.json', content)
        make_config(result, tmp_path / 'own.py', images=images, overwrite=True)
        train, val = (images_of(load_config(tmp_path / 'own.py'), name) for name in LOADERS[:2])
        assert train | val == set((tmp_path / 'images').glob('*.png'))
    content['images'][1]['file_name'] = '/data/upload/4/1.png'
    with pytest.raises(InputError, match=r'would both be the image .*images/1\.png'):
        make_config(save(result, content), tmp_path / 'other.py')


@pytest.mark.parametrize(('side', 'scale'), [(1, 1024), (4, 640), (40, 384)])
def test_a_base_that_crops_gets_the_input_size_that_suits_the_objects(data, tmp_path, side, scale):
    content = json.loads(data.read_text())
    for annotation in content['annotations']:  # The images are 80 px wide: 32 / (4 / 80) = 640.
        annotation['segmentation'] = [[0, 0, side, 0, side, side, 0, side]]
    file = save(tmp_path / 'sized.json', content)
    make_config(file, tmp_path / 'own.py', images=data.parent, base='dinov2_s_crrs_cpu.py')
    assert get_img_scale(load_config(tmp_path / 'own.py')) == (scale, scale)


@pytest.mark.parametrize(
    ('names', 'old', 'new'),
    [(['object'], 'none', ['object']), (['Person', 'cone'], ['Person'], ['cone'])],
)
def test_it_says_which_classes_are_carried_over_and_how_to_rename(tmp_path, names, old, new):
    text = make_config(write_data(tmp_path, names), tmp_path / 'own.py')
    assert f'Classes carried over by name: {old}\nClasses that start untrained: {new}\n' in text
    offered = text.splitlines()[-3]
    assert ("'person'" in offered, "'bus'" in offered) == (old == 'none', True)
    assert 'give it that name under "categories"' in offered


def test_it_says_which_classes_the_model_will_have_and_keeps_the_rest_on_request(tmp_path):
    data, out = write_data(tmp_path, ['Person', 'cone']), tmp_path / 'own.py'
    *_, result, advice = make_config(data, out).splitlines()
    assert sorted(eval(result.split('classes ')[1][:-1])) == ['Person', 'cone']
    assert advice == 'To keep the other 7 of street too, pass --keep-classes.'
    assert 'keep' not in load_config(out).default_hooks
    assert "'traffic light']." in make_config(data, out, keep_classes=True, overwrite=True)
    cfg = load_config(out)
    assert cfg.model.bbox_head.num_classes == 9 and cfg.default_hooks.keep.type == 'KeepHook'
    assert build(cfg, 'train_dataloader').get_data_info(0)['unlabelled'] == set(range(2, 9))
    with pytest.raises(InputError, match='no warm_start, and so no classes to keep'):
        make_config(data, tmp_path / 'other.py', base='demo.py', keep_classes=True)
    with pytest.raises(InputError, match='needs train_dataloader to have one dataset'):
        make_config(data, tmp_path / 'other.py', base=SEVERAL_SETS)


def test_photos_keep_streets_views_and_fisheye_frames_get_the_best(data, scenes, tmp_path):
    make_config(data, tmp_path / 'photos.py')
    cfg = load_config(tmp_path / 'photos.py')
    assert cfg.views == 'auto' and min(get_img_scale(cfg)) >= 640
    convert_dataset('woodscape', scenes, tmp_path / 'frames.json')
    make_config(tmp_path / 'frames.json', tmp_path / 'frames.py')
    assert load_config(tmp_path / 'frames.py').views == 'best'
