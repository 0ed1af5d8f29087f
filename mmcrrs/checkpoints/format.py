"""`checkpoint['meta']['mmcrrs']`: what it takes to rebuild and feed a model, as plain data.

Format 2 adds `history`, and a `bit_depth` in the pipeline. A cap that it leaves out is no cap.
Format 3 adds to the history the digests of pixels, and `fingerprints`. Its `views` can be any mode,
and a file that borrows its backbone can have blocks of its own.
"""

import copy
from collections.abc import Mapping
from typing import Any

from msgspec import field

from ..errors import InputError, Layout, require_layout
from ..version import __version__
from .history import History

# Every later release must still read this one, and those before it.
CHECKPOINT_FORMAT = 3
# With this as a config's `views`, the end of training chooses them.
BEST_VIEWS = 'best'


class _Step(Layout):
    type: str


class _Head(Layout):
    refiner: dict[str, Any] | None = None


class _Nms(Layout):
    iou_threshold: float


class _Thresholds(Layout):
    nms: _Nms = field(default_factory=lambda: _Nms(iou_threshold=0))


class _Model(Layout):
    bbox_head: _Head = field(default_factory=_Head)
    test_cfg: _Thresholds | None = None


class _Entry(Layout):
    model: _Model
    pipeline: list[_Step] | None


class _Classes(Layout):
    classes: list[str]


class _Meta(Layout):
    mmcrrs: _Entry
    dataset_meta: _Classes


def inference_settings(cfg: Any, history: History = History()) -> dict[str, Any]:  # noqa: B008
    """The entry for a model of this config. Nothing has to execute it."""
    from ..compat.checkpoint_saving import to_plain  # Reading an entry needs no torch.
    from ..config.walking import nested_dicts

    datasets = nested_dicts(cfg.get('test_dataloader') or cfg.get('val_dataloader'))
    pipeline = next((node['pipeline'] for node in datasets if 'pipeline' in node), None)
    stamp = dict(format=CHECKPOINT_FORMAT, version=__version__)
    if cfg.get('views') not in (None, BEST_VIEWS):
        stamp['views'] = cfg.get('views')
    return to_plain(dict(stamp, model=cfg.model, pipeline=pipeline, history=history.to_plain()))


def check_format(version: Any) -> None:
    """Refuse a file whose settings this release may misread."""
    if not isinstance(version, int):
        raise InputError(
            'mmcrrs did not write it, so it does not say how to build and feed its model. Use its '
            'config with test.py, or convert_box_checkpoint.py for a box YOLOX.'
        )
    if version > CHECKPOINT_FORMAT:
        raise InputError(
            f'it has format {version}, and this release reads up to format {CHECKPOINT_FORMAT}: '
            'upgrade mmcrrs'
        )


def current_settings(meta: Mapping[str, Any]) -> dict[str, Any]:
    """A checkpoint's entry in today's format, for a model that predicts as it always did."""
    check_format(meta.get('mmcrrs', {}).get('format'))
    require_layout(meta, _Meta)
    settings = copy.copy(meta['mmcrrs'])
    if settings['format'] == 1:
        model = settings['model'] = dict(settings['model'])
        model['test_cfg'] = {'nms_pre': 1000, 'max_per_img': 100, **(model.get('test_cfg') or {})}
        if refiner := model.get('bbox_head', {}).get('refiner'):
            model['bbox_head'] = dict(model['bbox_head'], refiner={'top_k': 300, **refiner})
    return dict(settings, format=CHECKPOINT_FORMAT, history=History.from_meta(meta).to_plain())


def stored_bit_depth(meta: Mapping[str, Any]) -> int | None:
    """The bit depth of a checkpoint's 16-bit training images, if it had any."""
    steps = meta.get('mmcrrs', {}).get('pipeline') or ()
    return next((step['bit_depth'] for step in steps if step.get('bit_depth')), None)
