"""What `tools/convert_box_checkpoint.py` does."""

import copy
from pathlib import Path

import torch
from mmdet.registry import DATASETS, MODELS
from mmengine import Config, DefaultScope
from mmengine.model import bias_init_with_prob

from ..checkpoints.format import inference_settings
from ..checkpoints.history import History
from ..compat.checkpoint_loading import read_meta
from ..compat.checkpoint_saving import to_plain
from ..config.walking import nested_dicts
from ..errors import InputError
from ..files import atomic_path
from ..models.warm_start import WarmStart
from ..outputs import check_outputs
from ..weights import is_shipped
from .data_checks import check_class_count
from .warm_start import warm_start


def convert_box_checkpoint(
    cfg: Config, source: str | Path, out: str | Path, overwrite: bool = False
) -> WarmStart:
    """Write the config's model as a warm start leaves it, for every tool that takes a checkpoint.

    The dataset gives only its class names, so its files need not be there.
    """
    check_outputs([Path(out)], [Path(source)], overwrite)
    loaders = nested_dicts(cfg.get('test_dataloader') or cfg.get('val_dataloader'))
    if (dataset := next((node for node in loaders if 'pipeline' in node), None)) is None:
        raise InputError('the config has no test or validation dataset to take the classes from')
    with DefaultScope.overwrite_default_scope('mmdet'):
        metainfo = DATASETS.build(dict(dataset, lazy_init=True)).metainfo
        check_class_count(cfg.model, metainfo['classes'])
        model = MODELS.build(copy.deepcopy(cfg.model))
    # New classes start at YOLOX's low score. `init_weights` would print every layer's name.
    for conv in getattr(model.bbox_head, 'multi_level_conv_cls', ()):
        conv.bias.data.fill_(bias_init_with_prob(0.01))
    if is_shipped(source):  # Its file leaves out the backbone, which a training would load too.
        model.backbone.init_weights()
    if architecture := getattr(model.backbone, 'architecture', None):
        cfg = copy.deepcopy(cfg)
        cfg.model.backbone.architecture = architecture
    result = warm_start(model, source, metainfo['classes'])
    history = History.from_meta(read_meta(source))
    meta = dict(dataset_meta=to_plain(metainfo), mmcrrs=inference_settings(cfg, history))
    with atomic_path(out) as partial:
        torch.save(dict(meta=meta, state_dict=model.state_dict()), partial)
    return result
