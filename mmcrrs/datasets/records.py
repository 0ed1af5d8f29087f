"""One image with its outlines, checked and in the form that MMDetection's datasets hold."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ..errors import InputError
from ..files import MAX_VERTICES
from ..geometry.outlines import MIN_AREA, clip_outlines
from ..pixels import image_size

# The label of an ignore region that applies to every class.
NO_CLASS = -1


@dataclass
class Findings:
    """What reading some annotations left out, and why.

    Attributes:
        errors: one message for each file or image that cannot be used.
        dropped: one message for each shape that has no area inside its image.
        notes: counts of what was passed over on purpose, by description.
        split: a sentence on how the images were split, if they were.
    """

    errors: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    notes: Counter[str] = field(default_factory=Counter)
    split: str = ''

    def extend(self, other: 'Findings') -> None:
        self.errors += other.errors
        self.dropped += other.dropped
        self.notes += other.notes
        self.split = self.split or other.split


def parse_ring(points: Any) -> np.ndarray:
    """A ring (V, 2) from `[[x, y], ...]` or `[x, y, ...]`."""
    if not isinstance(points, list):
        raise InputError(f'an outline must be a list of points, got a {type(points).__name__}')
    try:
        ring = np.array(points, float)
    except (ValueError, TypeError) as error:
        raise InputError('an outline must be a list of x, y pairs of numbers') from error
    if ring.size % 2 or ring.shape[1:] not in ((), (2,)):
        raise InputError(f'an outline must be a list of x, y pairs, got shape {ring.shape}')
    if ring.size > 2 * MAX_VERTICES:
        raise InputError(
            f'an outline has {ring.size // 2:,} vertices; the limit is {MAX_VERTICES:,}'
        )
    return ring.reshape(-1, 2)


def short_rings(name: str, rings: Sequence[np.ndarray]) -> list[str]:
    """A message for each ring too short to enclose anything, in an object that has others."""
    short = sum(len(ring) < 3 for ring in rings)
    return [f'{name} has a part with fewer than 3 points'] * short if short < len(rings) else []


def checked_size(image: Path, width: Any, height: Any) -> tuple[int, int]:
    """An image's size, which must be the one that its annotations were drawn on, if they say."""
    size = image_size(image)
    # Some exporters write numbers as text.
    if (width, height) not in (size, tuple(map(str, size)), (None, None)):
        raise InputError(
            f'the image {image} is {size[0]}x{size[1]}, but its record says {width}x{height}'
        )
    return size


def make_instances(
    outlines: np.ndarray,
    objects: Sequence[tuple[str, int, bool]],
    size: tuple[int, int],
    dropped: list[str],
    extras: Sequence[dict[str, Any]] = (),
) -> list[dict[str, Any]]:
    """MMDetection's `instances`, each with its `outline` as WKB, clipped to the image.

    Args:
        outlines: valid outlines (n,).
        objects: for each, its name in messages, its label and whether it is to be ignored.
        size: the image's width and height.
        dropped: receives a message for each outline that is left with no area.
        extras: further keys for each.
    """
    outlines = clip_outlines(outlines, *size)
    columns = shapely.area(outlines), shapely.bounds(outlines).tolist(), shapely.to_wkb(outlines)
    instances = []
    extras = extras or [{}] * len(objects)
    for (name, label, ignore), more, area, box, wkb in zip(objects, extras, *columns, strict=True):
        if area < MIN_AREA:
            dropped.append(f'{name} has no area inside the image')
        else:
            own = dict(bbox=box, bbox_label=label, ignore_flag=int(ignore), outline=wkb)
            instances.append(own | more)
    return instances


def read_instances(instances: Sequence[dict[str, Any]]) -> tuple[np.ndarray, ...]:
    """The outlines, labels and ignore flags, each (n,), of a record's `instances`."""
    if not all('outline' in instance for instance in instances):
        raise InputError(
            'the dataset gives no outlines: use WoodScapeDataset or CocoPolygonDataset'
        )
    return (
        shapely.from_wkb(np.array([instance['outline'] for instance in instances], object)),
        np.array([instance['bbox_label'] for instance in instances], np.int64),
        np.array([instance['ignore_flag'] for instance in instances], bool),
    )
