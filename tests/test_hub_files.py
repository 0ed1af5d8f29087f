"""Models from Hugging Face: at a fixed revision, and from the cache before the network."""

import socket
import ssl

import huggingface_hub
import pytest
import support
import torch
from huggingface_hub import constants
from mmengine.runner import CheckpointLoader
from safetensors.torch import save_file

from mmcrrs.data_tools.outlining.sam import DEFAULT_MODEL, Sam
from mmcrrs.errors import InputError
from mmcrrs.files import read_json
from mmcrrs.models.backbones import HubBackbone
from mmcrrs.models.backbones.dinov2 import KEYS
from mmcrrs.weights.hub_files import hub_file

DINO, DINO_REVISION = 'facebook/dinov2-small', 'ed25f3a31f01632728cabb09d1542f84ab7b0056'


@pytest.fixture
def cut_off(monkeypatch):
    """After a call of this, any use of the network fails the test."""

    def refuse(*_):
        pytest.fail('it went to the network')

    def cut():
        monkeypatch.setattr(socket, 'getaddrinfo', refuse)
        monkeypatch.setattr(ssl.SSLSocket, 'send', refuse)  # For a connection that is still open.

    return cut


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """Gives a revision's folder in an empty cache, and makes that revision the model's `main`."""
    monkeypatch.setattr(constants, 'HF_HUB_CACHE', str(tmp_path))

    def snapshot(name, revision):
        model = tmp_path / f'models--{name.replace("/", "--")}'
        for folder in ('refs', f'snapshots/{revision}'):
            (model / folder).mkdir(parents=True, exist_ok=True)
        (model / 'refs/main').write_text(revision)
        return model / 'snapshots' / revision

    return snapshot


def test_a_changed_main_branch_is_not_followed(cached, monkeypatch):
    (cached(DINO, 'f' * 40) / 'model.safetensors').write_text('changed')
    monkeypatch.setattr(huggingface_hub, 'hf_hub_download', lambda *_, revision='main': revision)
    assert hub_file(DINO, 'model.safetensors', '').name == DINO_REVISION


def test_streets_cached_weights_are_enough_to_build_its_backbone(cached, cut_off):
    cached(DINO, DINO_REVISION)
    cut_off()
    assert HubBackbone(DINO).architecture['hidden_size'] == 384


def test_the_backbones_shape_is_its_revisions():
    with support.needing_the_hub():
        config = read_json(hub_file(DINO, 'config.json', ''))
    stated = {key: config[key] for key in KEYS if key in config}
    assert HubBackbone(DINO).architecture == stated | dict(num_register_tokens=0)


def test_a_cached_checkpoint_needs_no_network(cached, cut_off):
    save_file(dict(weight=torch.ones(2)), cached('owner/name', 'a' * 40) / 'model.safetensors')
    cut_off()
    assert CheckpointLoader.load_checkpoint('hf://owner/name')['weight'].tolist() == [1, 1]


@pytest.mark.modern
def test_a_cached_sam_needs_no_network(cut_off):
    with support.needing_the_hub():
        Sam(DEFAULT_MODEL, 'cpu')
    cut_off()
    assert Sam(DEFAULT_MODEL, 'cpu').side == 1024


@pytest.mark.modern
def test_tests_skip_without_a_network_and_for_nothing_else(cached, monkeypatch):
    monkeypatch.setattr(constants, 'HF_HUB_OFFLINE', True)
    with pytest.raises(pytest.skip.Exception), support.needing_the_hub():
        hub_file(DINO, 'config.json', '')
    with pytest.raises(InputError, match='cannot be loaded'), support.needing_the_hub():
        hub_file('not/a/name', 'config.json', '')
