"""Running the two simulations for every loss, and writing their tables and figures."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress

from ..errors import require_count
from ..files import write_text
from ..models.losses.box_losses import BOX_LOSSES
from ..tables import format_table
from ..visualization.figures import save_figure
from . import box_simulation as boxes
from . import star_simulation as stars
from .runs import require_seed

SYNTHETIC_OUTLINES = 400


@contextmanager
def _progress(what: str, cases: int) -> Iterator[Callable[[int], None]]:
    with Progress(console=Console(stderr=True)) as progress:
        yield partial(progress.advance, progress.add_task(what, total=cases))


def _save(stem: Path, title: str, content: Mapping[str, Any], columns: Mapping[str, str]) -> str:
    rows = [
        [name, *(format(result[key], '.1%' if key == 'converged' else '.4f') for key in columns)]
        for name, result in content['losses'].items()
    ]
    text = f'{title}\n\n{format_table(["loss", *columns.values()], rows)}\n'
    write_text(stem.with_suffix('.md'), text)
    write_text(stem.with_suffix('.json'), json.dumps(content, indent=1) + '\n')
    return text


def run_box_simulation(out: Path, num_points: int, iterations: int, seed: int = 0) -> str:
    """Write `boxes.md`, `boxes.json`, `box_errors.png` and `box_surfaces.png`; return the table."""
    require_count('--points', num_points, 3)  # A surface needs a triangle.
    require_count('--iterations', iterations)
    require_seed(seed)
    out.mkdir(parents=True, exist_ok=True)
    points, cases = boxes.anchor_points(num_points, seed), num_points * boxes.CASES_PER_POINT
    results = {}
    for name, loss in BOX_LOSSES.items():
        with _progress(boxes.LABELS.get(name, name), cases) as advance:
            results[name] = boxes.simulate_boxes(loss, points, iterations, advance)
    losses = {boxes.LABELS.get(name, name): errors.summary() for name, errors in results.items()}
    text = _save(
        out / 'boxes',
        f'Boxes: {cases:,} cases, after {iterations} iterations.',
        dict(cases=cases, iterations=iterations, seed=seed, losses=losses),
        dict(
            mean_error='mean error',
            worst_point='worst point',
            worst_case='worst case',
            converged=f'error < {boxes.CONVERGED}',
        ),
    )
    save_figure(boxes.plot_box_curves(results), out / 'box_errors.png')
    save_figure(boxes.plot_box_surfaces(results, points), out / 'box_surfaces.png')
    return text


def run_star_simulation(out: Path, annotations: str | None, iterations: int, seed: int = 0) -> str:
    """Write `stars.md`, `stars.json` and `star_fits.png`, and return the table."""
    require_count('--iterations', iterations)
    require_seed(seed)
    if annotations is None:
        outlines, left_out, kind = (
            stars.synthetic_outlines(SYNTHETIC_OUTLINES, seed),
            0,
            'synthetic',
        )
    else:
        (outlines, left_out), kind = stars.read_outlines(annotations), 'annotated'
    out.mkdir(parents=True, exist_ok=True)
    chunks, losses = stars.star_cases(outlines, seed), {}
    for name, mix in stars.STAR_LOSSES.items():
        with _progress(name, stars.STARTS * len(outlines)) as advance:
            losses[name] = stars.simulate_stars(mix, chunks, iterations, advance)
    title = f'{len(outlines):,} {kind} outlines, {stars.STARTS} starts each'
    target = stars.sampled_iou(chunks)
    source = dict(kind=kind, file=annotations, count=len(outlines), left_out=left_out)
    text = _save(
        out / 'stars',
        f'Stars: {title}, after {iterations} iterations; {left_out} crowds and specks left out.\n'
        f'The target stars have an IoU of {target:.4f} with their outlines.',
        dict(outlines=source, iterations=iterations, seed=seed, target_iou=target, losses=losses),
        dict(
            outline_iou='IoU with the outline',
            star_iou='IoU with its star',
            converged=f'over {stars.CONVERGED} with its star',
        ),
    )
    save_figure(stars.plot_star_curves(losses, target, title), out / 'star_fits.png')
    return text
