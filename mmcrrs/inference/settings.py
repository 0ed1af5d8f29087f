"""All that inference needs besides the network: class names, the input's framing, thresholds.

The values come from a file that anyone may have written, so each is checked, and the test pipeline
is read as data: none of its transforms is ever built.
"""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ..cameras.layouts import MODES
from ..checkpoints.format import stored_bit_depth
from ..checkpoints.history import History
from ..errors import InputError, require_choice
from ..selection import MAX_CANDIDATES, TEST_CFG
from ..visualization.drawing import palette_for

MAX_SIDE = 4096
# A cap that only touches weaker detections than this is not worth a word.
LIKELY_SCORE = 0.05
INTERPOLATIONS = dict(
    nearest=cv2.INTER_NEAREST,
    bilinear=cv2.INTER_LINEAR,
    bicubic=cv2.INTER_CUBIC,
    area=cv2.INTER_AREA,
    lanczos=cv2.INTER_LANCZOS4,
)
# Steps that leave the pixels alone, whatever their settings.
_PASSIVE_STEPS = ('LoadAnnotations', 'LoadOutlines', 'PackDetInputs')
# For the other steps, the settings that are followed, and those that must have this value.
_FOLLOWED = {
    'LoadImageFromFile': ('backend_args', 'file_client_args', 'ignore_empty', 'bit_depth'),
    'Resize': ('scale', 'keep_ratio', 'interpolation', 'clip_object_border'),
    'Pad': ('size', 'size_divisor', 'pad_to_square', 'pad_val'),
}
_FIXED = dict(
    to_float32=False,
    color_type='color',
    imdecode_backend='cv2',
    backend='cv2',
    scale_factor=None,
    padding_mode='constant',
)


def _check_numbers(
    name: str, values: Any, count: int, low: int, high: int, whole: bool = True
) -> None:
    if not (
        isinstance(values, list | tuple)
        and len(values) == count
        and all(isinstance(v, int if whole else int | float) and low <= v <= high for v in values)
    ):
        kind = 'whole number' if whole else 'number'
        raise InputError(f'{name} must be {count} {kind}{"s" * (count > 1)} from {low} to {high}')


def _pixel_steps(pipeline: Sequence[Mapping[str, Any]] | None) -> dict[str, Mapping[str, Any]]:
    if not pipeline:
        raise InputError('it holds no test pipeline: its config had no test or validation data')
    steps: dict[str, Mapping[str, Any]] = {}
    for step in pipeline:
        kind = step['type'].removeprefix('mmdet.')
        if kind in _PASSIVE_STEPS:
            continue
        unknown = [
            key
            for key, value in step.items()
            if key not in ('type', '_scope_', *_FOLLOWED.get(kind, ()))
            and not (key in _FIXED and value == _FIXED[key])
        ]
        if kind not in _FOLLOWED or kind in steps or 'Pad' in steps or unknown:
            detail = f' with {unknown[0]}' if kind in _FOLLOWED and unknown else ''
            raise InputError(
                f'its test pipeline has the step {kind!r}{detail}, but a checkpoint alone can '
                "ask only for one Resize and then one Pad. Use the config, with MMDetection's "
                'init_detector or with test.py.'
            )
        steps[kind] = step
    return steps


@dataclass(frozen=True)
class Settings:
    """Each field is also a key of an exported ONNX file's metadata. Sizes are (width, height)."""

    classes: Sequence[str]
    palette: Sequence[tuple[int, int, int]]
    input_size: Sequence[int] | None
    keep_ratio: bool
    interpolation: str
    pad_size: Sequence[int] | None
    pad_to_square: bool
    pad_divisor: int
    pad_colour: Sequence[float]
    score_thr: float
    nms_pre: int
    iou_threshold: float
    class_agnostic: bool
    max_per_img: int
    # An ONNX file of format 1 lacks these, and may have been trained on that release's split.
    top_k: int | None = None
    bit_depth: int | None = None
    history: History = History(legacy_split=True)  # noqa: RUF009
    views: str = 'whole'
    standing: Sequence[str] | None = None

    def __post_init__(self) -> None:
        for name, names in dict(classes=self.classes, standing=self.standing or ()).items():
            if not isinstance(names, list | tuple) or not all(isinstance(n, str) for n in names):
                raise InputError(f'{name} must be a list of names')
        object.__setattr__(self, 'palette', palette_for(len(self.classes), self.palette))
        for name in ('input_size', 'pad_size'):
            if getattr(self, name) is not None:
                _check_numbers(name, getattr(self, name), 2, 1, MAX_SIDE)
        _check_numbers('pad_divisor', [self.pad_divisor], 1, 1, 256)
        _check_numbers('pad_colour', self.pad_colour, 3, 0, 255, whole=False)
        for name in ('score_thr', 'iou_threshold'):
            _check_numbers(name, [getattr(self, name)], 1, 0, 1, whole=False)
        for name in ('nms_pre', 'max_per_img'):
            _check_numbers(name, [getattr(self, name)], 1, 1, MAX_CANDIDATES)
        for name, low, high in (('top_k', 1, MAX_CANDIDATES), ('bit_depth', 8, 16)):
            if getattr(self, name) is not None:
                _check_numbers(name, [getattr(self, name)], 1, low, high)
        if not isinstance(self.interpolation, str) or self.interpolation not in INTERPOLATIONS:
            raise InputError(f'interpolation must be one of {tuple(INTERPOLATIONS)}')
        require_choice('views', self.views, (*MODES, 'auto'))

    @classmethod
    def from_meta(cls, meta: Mapping[str, Any]) -> 'Settings':
        """From a checkpoint's `meta`."""
        steps = _pixel_steps(meta['mmcrrs']['pipeline'])
        resize, pad = steps.get('Resize', {}), steps.get('Pad', {})
        test_cfg = {**TEST_CFG, **(meta['mmcrrs']['model'].get('test_cfg') or {})}
        refiner = meta['mmcrrs']['model'].get('bbox_head', {}).get('refiner') or {}
        scale, colour = resize.get('scale'), pad.get('pad_val', 0)
        colour = colour.get('img', 0) if isinstance(colour, dict) else colour
        return cls(
            classes=meta['dataset_meta']['classes'],
            palette=meta['dataset_meta'].get('palette'),
            input_size=(scale, scale) if isinstance(scale, int) else scale,
            keep_ratio=bool(resize.get('keep_ratio')),
            interpolation=resize.get('interpolation', 'bilinear'),
            pad_size=pad.get('size'),
            pad_to_square=bool(pad.get('pad_to_square')),
            pad_divisor=pad.get('size_divisor') or 1,
            pad_colour=(colour,) * 3 if isinstance(colour, int | float) else colour,
            score_thr=test_cfg['score_thr'],
            nms_pre=test_cfg['nms_pre'] or MAX_CANDIDATES,
            iou_threshold=test_cfg['nms']['iou_threshold'],
            class_agnostic=bool(test_cfg['nms'].get('class_agnostic')),
            max_per_img=test_cfg['max_per_img'] or MAX_CANDIDATES,
            top_k=refiner.get('top_k'),
            bit_depth=stored_bit_depth(meta),
            history=History.from_meta(meta),
            views=meta['mmcrrs'].get('views', 'whole'),
            standing=meta['dataset_meta'].get('standing'),
        )

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> 'Settings':
        """The inverse of `to_metadata`."""
        names = [field.name for field in dataclasses.fields(cls) if field.name in metadata]
        values = {name: json.loads(metadata[name]) for name in names}
        needed = [f.name for f in dataclasses.fields(cls) if f.default is dataclasses.MISSING]
        if missing := [name for name in needed if name not in values]:
            raise InputError(f'its metadata lacks {missing[0]}')
        if 'history' in values:
            values['history'] = History.from_plain(values['history'])
        return cls(**values)

    def to_metadata(self) -> dict[str, str]:
        """Each field as JSON text."""
        values = dict(vars(self), history=self.history.to_plain())
        return {name: json.dumps(value) for name, value in values.items()}

    def test_cfg(self, score_thr: float | None = None) -> dict[str, Any]:
        """The thresholds for `select`, optionally with another least score."""
        score_thr = self.score_thr if score_thr is None else score_thr
        _check_numbers('score_thr', [score_thr], 1, 0, 1, whole=False)
        nms = dict(iou_threshold=self.iou_threshold, class_agnostic=self.class_agnostic)
        return dict(
            score_thr=score_thr, nms_pre=self.nms_pre, nms=nms, max_per_img=self.max_per_img
        )

    def caps_reached(self, scores: np.ndarray, found: np.ndarray) -> list[str]:
        """The caps that cost an image likely objects, given its priors' and detections' scores."""
        likely, found = scores[scores >= LIKELY_SCORE], found[found >= LIKELY_SCORE]
        reached = dict(
            max_per_img=len(found) >= self.max_per_img,
            nms_pre=len(likely) > self.nms_pre,
            top_k=bool(self.top_k and len(found) and (likely >= found[-1]).sum() > self.top_k),
        )
        return [name for name, is_reached in reached.items() if is_reached]

    def frame(self, image: np.ndarray) -> tuple[np.ndarray, tuple[float, float]]:
        """An image (H, W, 3) as `Resize` and `Pad` leave it, and its scale factors in x and y."""
        original = size = (image.shape[1], image.shape[0])
        if self.input_size is not None:
            width, height = self.input_size
            if self.keep_ratio:
                factor = min(max(width, height) / max(size), min(width, height) / min(size))
                width, height = (int(side * factor + 0.5) for side in size)
            size = (max(width, 1), max(height, 1))
            image = cv2.resize(image, size, interpolation=INTERPOLATIONS[self.interpolation])
        padded = (max(size),) * 2 if self.pad_to_square else self.pad_size or size
        right, bottom = (
            max(0, goal + -goal % self.pad_divisor - side)
            for goal, side in zip(padded, size, strict=True)
        )
        image = cv2.copyMakeBorder(
            image, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=tuple(self.pad_colour)
        )
        return image, (size[0] / original[0], size[1] / original[1])
