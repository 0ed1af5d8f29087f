import json
from pathlib import Path

import pytest
import support
from labelled import NAMES, labelme, objects_of, save, shape
from mmdet.registry import DATASETS
from mmengine import Config

from mmcrrs.apis import load_config, make_config, run_test, run_training
from mmcrrs.datasets.convert import convert_dataset
from mmcrrs.engine.switches import LOADERS, nested_dicts
from mmcrrs.errors import InputError

MASK_PEER = support.CONFIGS / 'coco' / 'resnet18_rtmdet_ins_cpu.py'
SHIPPED = sorted(
    {p for p in support.CONFIGS.rglob('*.py') if p.parent.name != '_base_'} - {MASK_PEER}
)


def write_data(folder, names=('car', 'bus'), count=10):
    for number in range(count):
        save(folder / 'photos' / f'{number}.png')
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
    cfg, original = load_config(tmp_path / 'own.py'), load_config(base)
    assert cfg.model.bbox_head.num_classes == 2
    assert all(pipelines(cfg, loader) == pipelines(original, loader) for loader in LOADERS)
    datasets = [build(cfg, loader) for loader in LOADERS]
    assert [len(dataset) for dataset in datasets] == [8, 2, 2]
    assert all(dataset.metainfo['classes'] == ['bus', 'car'] for dataset in datasets)
    assert str(support.ROOT) not in (tmp_path / 'own.py').read_text()


def test_it_works_from_any_folder_and_after_the_data_moves(tmp_path, monkeypatch, capsys):
    write_data(tmp_path / "it's {{ fileDirname }}")
    monkeypatch.chdir(tmp_path / "it's {{ fileDirname }}")
    support.tool('make_config').main(['coco.json', '../my config.py', '--classes', 'car'])
    assert "mim train mmcrrs '../my config.py'" in capsys.readouterr().out
    monkeypatch.chdir(tmp_path)
    assert len(Path('my config.py').read_text().splitlines()) < 35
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

    assert val() == {'0'}
    first, second = val(val_ratio=1 / 3), val(val_ratio=1 / 3, seed=1)
    assert len(first) == len(second) == 3 and first != second and '1' not in first | second


def test_a_validation_file_may_lack_a_class(tmp_path):
    train, val = write_data(tmp_path / 'train', count=2), write_data(tmp_path / 'val', ['car'], 1)
    assert "in val: ['bus']" in make_config(train, tmp_path / 'own.py', val=val)
    cfg = load_config(tmp_path / 'own.py')
    assert images_of(cfg, 'test_dataloader') == {tmp_path / 'val' / 'photos' / '0.png'}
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
        (dict(images='nowhere'), 'photos/0.png is not in .*nowhere'),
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


@pytest.mark.parametrize(('objects', 'top_k'), [(2, 50), (30, 300), (400, 2000)])
def test_the_refiner_reaches_every_object_of_a_crowded_set(objects, top_k, tmp_path):
    support.write_coco(tmp_path, [dict(segmentation=[[0, 0, 9, 0, 0, 9]])] * objects)
    make_config(tmp_path / 'coco.json', tmp_path / 'mine.py', val=tmp_path / 'coco.json')
    assert load_config(tmp_path / 'mine.py').model.bbox_head.refiner.top_k == top_k


def test_a_refiner_at_its_default_reach_keeps_it(tmp_path):
    support.write_coco(tmp_path, [dict(segmentation=[[0, 0, 9, 0, 0, 9]])])
    base, data = tmp_path / 'base.py', tmp_path / 'coco.json'
    base.write_text(
        f'_base_ = {str(support.CONFIGS / "demo.py")!r}\n'
        "model = dict(bbox_head=dict(refiner=dict(type='RayRefiner')))"
    )
    make_config(data, tmp_path / 'mine.py', base=base, val=data)
    assert load_config(tmp_path / 'mine.py').model.bbox_head.refiner.top_k == 300
