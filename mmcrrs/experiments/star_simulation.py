"""The same simulation for stars: fit perturbed stars to outlines under each polygon loss."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
import torch
from matplotlib.figure import Figure
from shapely import affinity
from torch import Tensor

from ..datasets.coco_decoding import read_segmentations
from ..datasets.coco_file import CocoFile, stated_size
from ..errors import InputError, naming
from ..geometry import outlines_to_rings, outlines_to_stars, polygon_iou, star_to_polygon
from ..geometry.outlines import as_outlines
from ..models.losses import (
    CenterDistanceLoss,
    ConcentricCircleLoss,
    ConcentricRectLoss,
    PolarIoULoss,
    PolyIoULoss,
    StarLoss,
)
from ..visualization.figures import new_figure
from .descent import ITERATIONS, descend, disc_points

# Adam ignores a loss's scale, so only the mix within a row matters. The mixes are the ablations'.
STAR_LOSSES: dict[str, Sequence[StarLoss]] = {
    'vertex-shared rectangles': [ConcentricRectLoss(anchor='vertex')],
    'rectangles': [ConcentricRectLoss()],
    'rectangles, SIoU': [ConcentricRectLoss('siou')],
    'rectangles + Poly IoU': [ConcentricRectLoss(), PolyIoULoss()],
    'circles': [ConcentricCircleLoss()],
    'circles + Poly IoU': [ConcentricCircleLoss(), PolyIoULoss()],
    'Poly IoU': [PolyIoULoss()],
    'Polar IoU + centre': [PolarIoULoss(), CenterDistanceLoss()],
}
MIN_OUTLINE_AREA = 4.0
# With an outline scaled to an area of 1: how far off a start may be, and the standard deviation of
# its log radii, drawn once for the whole star and once for each ray.
MAX_SHIFT, LOG_SPREAD = 1.5, 0.3
STARTS = 4
SCORE_EVERY = 5
CHUNK_OUTLINES = 200
# A fit has converged if its IoU with the outline's own star is over this.
CONVERGED = 0.9


class StarCases(NamedTuple):
    """G outlines of area 1 with their centroids at the origin, and S starts for each."""

    rings: Tensor  # (G·S, V, 2)
    targets: Tensor  # (G·S, 2 + N)
    starts: Tensor  # (G·S, 2 + N), with log radii as the head predicts them

    def outline_iou(self, stars: Tensor) -> Tensor:
        return polygon_iou(star_to_polygon(stars), self.rings, aligned=True)


def read_outlines(path: str | Path) -> tuple[np.ndarray, int]:
    """The outlines of a COCO file, and how many were left out as crowds or as too small."""
    file = CocoFile(path)
    images, ignored = {image['id']: image for image in file.images}, file.ignored()
    outlines: list[shapely.Geometry] = []
    with naming(path):
        for position, annotation in enumerate(file.annotations):
            name = f'annotation {annotation.get("id", position)}'
            if not annotation.get('segmentation'):
                raise InputError(f'{name} has no segmentation, and a box is not an outline')
            if annotation['image_id'] not in images:
                raise InputError(f'{name} has no image {annotation["image_id"]!r}')
            if not ignored[position]:
                size = stated_size(images[annotation['image_id']])
                outlines.extend(read_segmentations([annotation['segmentation']], [name], size, []))
        kept = [outline for outline in outlines if outline.area > MIN_OUTLINE_AREA]
        if not kept:
            raise InputError(f'it has no outline of over {MIN_OUTLINE_AREA:g} px²')
    return as_outlines(kept), len(file.annotations) - len(kept)


def synthetic_outlines(count: int, seed: int = 0) -> np.ndarray:
    """Unions of three random ellipses, for a run without an annotation file."""
    rng = np.random.RandomState(seed)

    def ellipse() -> shapely.Geometry:
        circle = shapely.Point(rng.uniform(-15, 15, 2)).buffer(1, quad_segs=6)
        return affinity.rotate(affinity.scale(circle, *rng.uniform(8, 40, 2)), rng.uniform(0, 180))

    return as_outlines([shapely.union_all([ellipse() for _ in range(3)]) for _ in range(count)])


def star_cases(outlines: np.ndarray, seed: int = 0) -> list[StarCases]:
    """The cases in chunks. Outlines of like detail go together, so that little is padding."""
    generator, chunks = torch.Generator().manual_seed(seed), []
    outlines = outlines[np.argsort(shapely.get_num_coordinates(outlines), kind='stable')]
    for first in range(0, len(outlines), CHUNK_OUTLINES):
        chunk = outlines[first : first + CHUNK_OUTLINES]
        stars, unit = outlines_to_stars(chunk), np.sqrt(shapely.area(chunk))[:, None]
        rings = (outlines_to_rings(chunk) - stars[:, None, :2]) / unit[:, None]
        stars[:, :2] = 0
        padded, targets = (
            torch.from_numpy(array).float().repeat_interleave(STARTS, 0)
            for array in (rings, stars / unit)
        )
        noise = LOG_SPREAD * torch.randn(len(targets), targets.shape[1] - 1, generator=generator)
        centres = disc_points(len(targets), MAX_SHIFT, generator)
        starts = torch.cat([centres, targets[:, 2:].log() + noise[:, :1] + noise[:, 1:]], 1)
        chunks.append(StarCases(padded, targets, starts))
    return chunks


def _decode(values: Tensor) -> Tensor:
    return torch.cat([values[:, :2], values[:, 2:].exp()], 1)


def _fit(
    losses: Sequence[StarLoss], cases: StarCases, steps: Sequence[int]
) -> tuple[Tensor, Tensor]:
    """Each case's IoU with its outline (steps, cases), and at the end with its star (cases,)."""

    def total(values: Tensor) -> Tensor:
        stars = _decode(values)
        return torch.cat([f(stars, cases.targets, reduction_override='none') for f in losses], 1)

    curve = []
    for step, values in enumerate(descend(cases.starts, total, steps[-1])):
        if step in steps:
            curve.append(cases.outline_iou(_decode(values)))
    polygons = star_to_polygon(_decode(values)), star_to_polygon(cases.targets)
    return torch.stack(curve), polygon_iou(*polygons, aligned=True)


def simulate_stars(
    losses: Sequence[StarLoss],
    chunks: Sequence[StarCases],
    iterations: int = ITERATIONS,
    advance: Callable[[int], None] = lambda cases: None,
) -> dict[str, Any]:
    """Fit every case under the sum of these losses' terms, and return the mean results."""
    steps, fits = [*range(0, iterations, SCORE_EVERY), iterations], []
    for cases in chunks:
        fits.append(_fit(losses, cases, steps))
        advance(len(cases.starts))
    curve, star_iou = (torch.cat(parts, -1).double() for parts in zip(*fits, strict=True))
    return dict(
        outline_iou=curve[-1].mean().item(),
        star_iou=star_iou.mean().item(),
        converged=(star_iou > CONVERGED).double().mean().item(),
        steps=steps,
        curve=curve.mean(1).tolist(),
    )


def sampled_iou(chunks: Sequence[StarCases]) -> float:
    """The mean IoU of the target stars with their outlines, which a perfect fit would score."""
    return torch.cat([cases.outline_iou(cases.targets) for cases in chunks]).mean().item()


def plot_star_curves(results: Mapping[str, Mapping[str, Any]], target: float, title: str) -> Figure:
    """IoU with the outline against iteration, under the line that the `target` stars score."""
    figure = new_figure(6.4, 3.8)
    axes = figure.subplots()
    for name, result in results.items():
        axes.plot(result['steps'], result['curve'], label=name)
    axes.axhline(target, color='black', linestyle=':', label='the target stars')
    axes.set(xlabel='iteration', ylabel='mean IoU with the outline')
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.3)
    axes.legend(fontsize=8, ncols=2)
    return figure
