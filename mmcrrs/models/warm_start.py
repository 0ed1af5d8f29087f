"""The weights of a star model from those of another, or of a box YOLOX.

A box head predicts log width and log height, and a star head one log radius for each ray. For a
shape that stretches with its box, each log radius is nearly linear in the other two, so one linear
map turns the box predictor's last convolution into a ray predictor.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from mmdet.evaluation import get_classes
from torch import Tensor

from ..errors import InputError
from ..geometry import ray_directions
from ..pairing import plain_name

# The starting shape is the superellipse |x/a|^p + |y/b|^p = 1 with this p, between a diamond (1)
# and the box (infinity), and with axes that are this share of the box's.
ROUNDNESS = 2.5
AXIS_SHARE = 0.95
# The map is fitted to boxes whose log(width / height) has this standard deviation around 0.
ASPECT_SPREAD = 0.7
_PREDICTOR = re.compile(r'bbox_head\.multi_level_conv_(cls|reg)\.\d+\.(weight|bias)')


def box_to_star_map(num_rays: int) -> tuple[Tensor, Tensor]:
    """The matrix (2 + N, 4) and the offset (2 + N,) from a box head's outputs to a star head's.

    It is a least-squares fit over aspect ratios. The tangent at a square would overshoot on the
    diagonal rays of every long object.
    """
    cos, sin = np.abs(ray_directions(num_rays)).T
    log_aspect = np.linspace(-3, 3, 61) * ASPECT_SPREAD
    weights = np.exp(-((log_aspect / ASPECT_SPREAD) ** 2) / 4)  # `polyfit` squares them.
    # Boxes of height 1. The radii grow in proportion to the box, which settles the other slope.
    a, b = AXIS_SHARE / 2 * np.exp(log_aspect)[:, None], AXIS_SHARE / 2
    log_radii = -np.log((cos / a) ** ROUNDNESS + (sin / b) ** ROUNDNESS) / ROUNDNESS
    slope, intercept = np.polyfit(log_aspect, log_radii, 1, w=weights)
    matrix = np.zeros((2 + num_rays, 4))
    matrix[:2, :2], matrix[2:, 2], matrix[2:, 3] = np.eye(2), slope, 1 - slope
    return torch.tensor(matrix).float(), torch.tensor(np.r_[0, 0, intercept]).float()


def _layers(names: Iterable[str]) -> str:
    """Tensors' names, counted by the part of the model that they belong to."""
    parts = Counter(
        'ema_*' if n.startswith('ema_') else '.'.join(n.split('.')[: 1 + n.startswith('bbox_head')])
        for n in names
    )
    return ', '.join(f'{part} ({count})' for part, count in parts.items()) or 'none'


@dataclass
class WarmStart:
    """What a conversion gives, and what it leaves.

    Attributes:
        weights: the tensors to load, by name.
        derived: the names in `weights` that were computed, and not copied.
        fresh: the model's tensors that the checkpoint does not have, or has in another shape.
        unused: the checkpoint's tensors that the model has no place for.
        known_classes: the classes whose rows were found by name.
        new_classes: the others, which keep their initial rows.
        naming: where the checkpoint's class names came from.
    """

    weights: dict[str, Tensor] = field(default_factory=dict)
    derived: list[str] = field(default_factory=list)
    fresh: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    known_classes: list[str] = field(default_factory=list)
    new_classes: list[str] = field(default_factory=list)
    naming: str = ''

    def __str__(self) -> str:
        rows = {
            'Copied (tensors)': _layers(n for n in self.weights if n not in self.derived),
            'Derived': _layers(self.derived),
            'Not loaded': ', '.join(self.fresh) or 'none',
            'Unused in the checkpoint': _layers(self.unused),
            f'Classes carried over ({self.naming})': ', '.join(self.known_classes) or 'none',
            'Classes that start untrained': ', '.join(self.new_classes) or 'none',
        }
        return '\n'.join(f'  {title}: {text}' for title, text in rows.items())


def _class_names(meta: Mapping[str, Any], rows: int) -> tuple[Sequence[str], str]:
    stored = {key.lower(): value for key, value in meta.get('dataset_meta', {}).items()}
    names = stored.get('classes') or meta.get('CLASSES')
    names = [names] if isinstance(names, str) else names
    if names and len(names) != rows:
        raise InputError(f'it names {len(names)} classes, but its head has {rows}')
    if names:
        return names, 'by the names in the checkpoint'
    if rows == len(get_classes('coco')):
        return get_classes('coco'), "the checkpoint names none, and its 80 are taken as COCO's"
    return (), 'the checkpoint names none'


def shared_classes(classes: Sequence[str], known: Sequence[str]) -> dict[int, int]:
    """For the index of each class that a checkpoint knows by name, its index there."""
    row_of = {plain_name(name): row for row, name in enumerate(known)}
    return {i: row_of[name] for i, name in enumerate(map(plain_name, classes)) if name in row_of}


def _yolox_state(checkpoint: Mapping[str, Any]) -> dict[str, Tensor]:
    saved = checkpoint.get('state_dict', checkpoint).items()
    state = {k.removeprefix('module.'): v for k, v in saved if isinstance(v, Tensor)}
    if 'bbox_head.multi_level_conv_reg.0.bias' not in state:
        raise InputError("it is not a YOLOX in MMDetection's layout")
    return state


def convert_weights(
    checkpoint: Mapping[str, Any], target: Mapping[str, Tensor], classes: Sequence[str]
) -> WarmStart:
    """Weights for a star model, given its initial `state_dict` and its classes. Neither changes."""
    source = _yolox_state(checkpoint)
    rows = len(source['bbox_head.multi_level_conv_cls.0.bias'])
    names, naming = _class_names(checkpoint.get('meta', {}), rows)
    pairs = shared_classes(classes, names)
    result = WarmStart(
        known_classes=[name for i, name in enumerate(classes) if i in pairs],
        new_classes=[name for i, name in enumerate(classes) if i not in pairs],
        naming=naming,
    )
    for name, initial in target.items():
        tensor, predictor = source.get(name), _PREDICTOR.fullmatch(name)
        if predictor and predictor[1] == 'reg' and tensor is not None and len(tensor) != 4:
            predictor = None  # It predicts rays already.
        first = 1 if predictor else 0  # A predictor's rows differ by design.
        if tensor is None or tensor.shape[first:] != initial.shape[first:]:
            result.fresh.append(name)
        elif predictor is None:
            result.weights[name] = tensor
        else:
            tensor, new = tensor.cpu().float(), initial.detach().cpu().float().clone()
            if predictor[1] == 'cls':
                new[list(pairs)] = tensor[list(pairs.values())]
            else:
                matrix, offset = box_to_star_map(len(initial) - 2)
                new = torch.einsum('ob,b...->o...', matrix, tensor)
                new = new + offset if predictor[2] == 'bias' else new
            result.weights[name] = new
            result.derived.append(name)
    result.unused = [name for name in source if name not in result.weights]
    # Past a layer that does not fit, the copied ones would see inputs that they never learnt.
    if misfits := [n for n in result.fresh if n in source or n.startswith('backbone.')]:
        raise InputError(
            f"{len(misfits)} of the model's tensors are missing from it or have another shape, "
            f'first {misfits[0]}. Give the config its backbone, depth and widths, or set '
            'warm_start = None.'
        )
    return result
