"""The fixtures that every test gets where torch and OpenMMLab are installed."""

import numpy as np
import pytest
import torch
from mmengine.logging import MessageHub
from mmengine.registry import init_default_scope


@pytest.fixture(autouse=True)
def fresh_state(request):
    """A seeded torch, MMDetection's registries, and no message hub left from another test."""
    torch.manual_seed(0)
    init_default_scope('mmdet')
    MessageHub.get_instance(request.node.nodeid)


@pytest.fixture(scope='session', autouse=True)
def quick_trainings():
    """Reformatting a config and plotting the curves take longer than a tiny training itself.

    Subprocesses still do both.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr('mmengine.config.config.FormatCode', lambda text, **_: (text, False))
        patch.setattr('mmcrrs.engine.pictures.draw_curves', lambda **_: np.zeros((8, 8, 3), 'u1'))
        yield
