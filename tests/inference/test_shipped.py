"""Shipped weights: the mechanism on a tiny model, and `street` itself."""

import shutil

import matplotlib.cbook
import numpy as np
import pytest
import shapely
import support
import torch

from mmcrrs import PolygonInferencer, weights
from mmcrrs.apis import convert_box_checkpoint, load_config, make_config, run_test, run_training
from mmcrrs.checkpoints.history import History
from mmcrrs.compat.checkpoint_loading import load_checkpoint, read_file
from mmcrrs.engine.runner import PolygonRunner
from mmcrrs.errors import InputError
from mmcrrs.inference.torch_network import TorchNetwork
from mmcrrs.likeness import file_digest
from mmcrrs.pixels import read_image


@pytest.fixture(scope='module')
def run(tmp_path_factory, scenes):
    work = tmp_path_factory.mktemp('shipped')
    backbone = support.tiny_backbone(work / 'backbone')
    run_training(support.dino_config(scenes, work, backbone))
    return work / 'epoch_1.pth', backbone


@pytest.fixture
def tiny_street(run, tmp_path, monkeypatch):
    """Makes `street` the name of the run's trained layers, and gives their backbone's folder."""
    backbone = shutil.copytree(run[1], tmp_path / 'backbone')
    fingerprint = weights.fingerprint(read_file(run[0])['state_dict'])
    monkeypatch.setitem(weights.BACKBONES, fingerprint, str(backbone))
    monkeypatch.setitem(weights.SHIPPED, 'street', tmp_path / 'street.pth')
    support.tool('pack_weights').main([str(run[0]), str(tmp_path / 'street.pth')])
    return backbone


def test_the_name_gives_the_whole_model_even_beside_a_folder(tiny_street, run, monkeypatch):
    monkeypatch.chdir(tiny_street)
    (tiny_street / 'street').mkdir()
    assert not any(key.startswith('backbone.') for key in read_file('street')['state_dict'])
    shipped, own = (PolygonInferencer(name, 'cpu') for name in ('street', run[0]))
    torch.testing.assert_close(
        shipped.model.network.module.state_dict(),
        own.model.network.module.state_dict(),
        atol=0,
        rtol=0,
    )
    assert (shipped.settings.views, own.settings.views) == ('auto', 'whole')


def test_blocks_that_have_learnt_ship_in_half_precision(tiny_street, scenes, tmp_path):
    options = {'model.backbone.trained_blocks': 1, 'default_hooks.reuse': None}
    run_training(support.dino_config(scenes, tmp_path / 'blocks', tiny_street, options))
    support.tool('pack_weights').main(
        [str(tmp_path / 'blocks'), str(weights.SHIPPED['street']), '--overwrite']
    )
    packed = {k: v.dtype for k, v in read_file('street')['state_dict'].items() if 'backbone' in k}
    assert set(packed.values()) == {torch.float16} and all('layer.2.' in key for key in packed)
    trained = read_file(tmp_path / 'blocks/epoch_1.pth')['state_dict']
    trained |= {key: trained[key].half().float() for key in packed}
    torch.testing.assert_close(load_checkpoint('street')['state_dict'], trained, atol=0, rtol=0)
    run_training(
        support.dino_config(scenes, tmp_path / 'tuned', tiny_street, {'warm_start': 'street'})
    )
    tuned = read_file(tmp_path / 'tuned/epoch_1.pth')['state_dict']
    assert all(torch.equal(tuned[key], trained[key]) for key in packed)


def test_a_changed_backbone_is_refused(tiny_street):
    content = bytearray((tiny_street / 'model.safetensors').read_bytes())
    content[-2] ^= 1
    (tiny_street / 'model.safetensors').write_bytes(content)
    with pytest.raises(InputError, match=r'model\.safetensors is damaged, or is not'):
        PolygonInferencer('street', 'cpu')


def test_a_file_cannot_name_a_backbone_of_its_own(tiny_street, tmp_path):
    content = read_file('street')
    content['meta']['mmcrrs']['borrowed'] = 'someone/model'
    torch.save(content, tmp_path / 'other.pth')
    with pytest.raises(InputError, match='a backbone that this release does not know'):
        PolygonInferencer(tmp_path / 'other.pth', 'cpu')


def test_fine_tuning_carries_class_rows_over_by_name(tiny_street, scenes, tmp_path):
    tags = {'Truck': ['truck'], 'sign': ['pole'], 'person': ['person']}
    options = {'warm_start': 'street', 'model.bbox_head.num_classes': 3}
    options |= {f'{side}_dataloader.dataset.class_tags': tags for side in ('train', 'val', 'test')}
    cfg = support.dino_config(scenes, tmp_path / 'tuned', tiny_street, options)
    cfg.optim_wrapper.optimizer.lr = 0
    run_training(cfg)
    tuned, street = read_file(tmp_path / 'tuned/epoch_1.pth'), read_file('street')['state_dict']
    rows, layer = 'bbox_head.multi_level_conv_cls.0.weight', 'bbox_head.refiner.embed.weight'
    assert torch.equal(tuned['state_dict'][rows][[0, 2]], street[rows][[6, 0]])
    assert torch.equal(tuned['state_dict'][layer], street[layer])
    shutil.rmtree(tiny_street)
    assert PolygonInferencer(tmp_path / 'tuned', 'cpu').settings.views == 'whole'


def test_it_is_converted_to_a_configs_classes_with_no_training(tiny_street, scenes, tmp_path):
    cfg = support.dino_config(scenes, tmp_path, tiny_street)
    convert_box_checkpoint(cfg, 'street', tmp_path / 'own.pth')
    shipped = PolygonInferencer('street', 'cpu').model.network.module.state_dict()
    shutil.rmtree(tiny_street)
    own = PolygonInferencer(tmp_path / 'own.pth', 'cpu').model.network.module.state_dict()
    torch.testing.assert_close(own, shipped, atol=0, rtol=0)


def test_fine_tuning_refuses_another_backbone(tiny_street, scenes, tmp_path):
    options = {'warm_start': 'street', 'model.backbone.out_blocks': (1, 2)}
    with pytest.raises(InputError, match='set warm_start = None'):
        run_training(support.dino_config(scenes, tmp_path / 'tuned', tiny_street, options))


def test_it_is_scored_by_class_name_and_never_on_its_own_images(tiny_street, scenes, tmp_path):
    options = {'data_source': dict(classes=['truck', 'person'], val=dict(split='all'))}
    cfg = support.tiny_config(scenes, tmp_path / 'test', options=options)
    assert 'polygon/class/truck' in run_test(cfg, 'street')
    cfg.test_cfg = dict(type='ViewsTestLoop', shipped='street')
    loop = PolygonRunner.from_cfg(cfg).test_loop
    assert len(loop.dataloader.dataset) == 4
    assert loop._labels.tolist() == [1, -1, -1, -1, -1, -1, 0, -1]


def test_it_is_scored_at_the_size_and_the_thresholds_asked_for(
    tiny_street, scenes, tmp_path, monkeypatch
):
    stock, seen = TorchNetwork.candidates, set()

    def candidates(network, pictures, least, *rest):
        seen.add((max(pictures[0].shape), least))
        return stock(network, pictures, least, *rest)

    def score(options):
        seen.clear()
        cfg = load_config('demo.py', options, work_dir=tmp_path, data_root=scenes)
        run_test(cfg, 'street', views='whole')
        return seen

    monkeypatch.setattr(TorchNetwork, 'candidates', candidates)
    assert score({}) == {(128, 0.01)}  # Its own, and not the config's.
    assert score({'img_scale': (192, 192), 'model.test_cfg.score_thr': 0.03}) == {(192, 0.03)}
    with pytest.raises(InputError, match='only img_scale can be changed'):
        score({'pipeline_steps.Resize.scale': (192, 192)})


def test_make_config_starts_from_it_unless_it_knows_the_validation_images(
    tiny_street, scenes, tmp_path
):
    seen = History.from_meta(read_file('street')['meta']).images
    known = next(path for path in scenes.glob('rgb_images/*') if file_digest(path) in seen)
    for name in ('train', 'val'):
        (tmp_path / name).mkdir()
        triangle = [dict(segmentation=[[5, 5, 60, 5, 30, 50]])]
        support.write_coco(tmp_path / name, triangle, (160, 121), support.photo(name, (160, 121)))
    for start in ('street', None):
        files = dict(out=tmp_path / 'a.py', val=tmp_path / 'val/coco.json')
        make_config(tmp_path / 'train/coco.json', **files, overwrite=True)
        assert load_config(tmp_path / 'a.py').warm_start == start
        shutil.copy(known, tmp_path / 'val/a.png')


def test_street_is_small_and_knows_the_papers_classes():
    assert weights.SHIPPED['street'].stat().st_size < 20e6
    classes = load_config('dinov2_s_street.py').train_dataloader.dataset.metainfo.classes
    assert list(read_file('street')['meta']['dataset_meta']['classes']) == list(classes)


def test_street_has_a_fingerprint_of_its_photos():
    history = History.from_meta(read_file('street')['meta'])
    assert len(history.fingerprints) > 2333 and not history.legacy_split


def test_street_outlines_the_person_in_a_real_photo():
    with support.needing_the_hub():
        inferencer = PolygonInferencer('street', 'cpu')
    portrait = read_image(matplotlib.cbook.get_sample_data('grace_hopper.jpg', asfileobj=False))
    found = inferencer(portrait, score_thr=0.4)['predictions'][0]
    person = shapely.Polygon(found['polygons'][0])
    assert found['names'] == ['person']
    face, coat, wall = shapely.contains_xy(person, np.array([[265, 220], [120, 520], [470, 80]]))
    assert face and coat and not wall
