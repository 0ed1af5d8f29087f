"""A run's losses against their running mean (the CRRS paper's Fig. 6), and its DWA weights."""

import json
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..visualization.figures import new_figure

History = dict[int, dict[str, float]]


def read_history(folder: Path) -> History:
    """What `DWAHook` logged at each step. Where a resumed run repeated a step, the later counts."""
    history = {}
    for path in sorted(folder.glob('*/vis_data/dwa.json')):  # The folders are named by time.
        for line in path.read_text(encoding='utf-8').splitlines():
            with suppress(json.JSONDecodeError):  # A kill cut the line, so the step was repeated.
                record = json.loads(line)
                history[record.pop('step')] = record
    return dict(sorted(history.items()))


def series(history: History, kind: str) -> dict[str, np.ndarray]:
    """For each loss, the 'loss' or 'weight' (steps, terms) of its terms; NaN before one joins."""
    groups: dict[str, list[str]] = {}
    for key in dict.fromkeys(key for record in history.values() for key in record):
        if match := re.fullmatch(rf'dwa/{kind}/(.+?)(_\d+)?', key):
            groups.setdefault(match[1], []).append(key)
    return {
        name: np.array([[record.get(key, np.nan) for key in keys] for record in history.values()])
        for name, keys in groups.items()
    }


def weight_movement(history: History) -> dict[str, float] | None:
    """The `lowest` and `highest` weight, and a weight's mean `change` from one update to the next.

    None until there are two updates, since the first leaves every weight at 1.
    """
    if len(history) < 2:
        return None
    weights = np.hstack(list(series(history, 'weight').values()))
    change = np.nanmean(np.abs(np.diff(weights, axis=0)))
    return dict(lowest=np.nanmin(weights), highest=np.nanmax(weights), change=change)


def earlier_mean(values: np.ndarray) -> np.ndarray:
    """At each step the mean of all the steps before it, which Eq. 8 divides by."""
    counts = np.cumsum(~np.isnan(values))
    means = np.nancumsum(values) / np.where(counts, counts, np.nan)
    return np.concatenate([[np.nan], means[:-1]])


def plot_history(history: History, title: str, unit: str = 'epoch') -> Figure:
    """A column for each loss: above, its terms' sum and running mean; below, each term's weight."""
    steps, losses, weights = list(history), series(history, 'loss'), series(history, 'weight')
    figure = new_figure(3 * len(losses), 5)
    figure.suptitle(title, parse_math=False)
    axes = figure.subplots(2, len(losses), sharex=True, squeeze=False)
    marker = '.' if len(steps) < 30 else None
    for (name, terms), (top, bottom) in zip(losses.items(), axes.T, strict=True):
        top.plot(steps, terms.sum(1), marker=marker, label='current')
        top.plot(steps, earlier_mean(terms.sum(1)), '--', marker=marker, label='earlier mean')
        count = f', {terms.shape[1]} terms' if terms.shape[1] > 1 else ''
        top.set_title(name + count, parse_math=False)
        bottom.plot(steps, weights[name], marker=marker, linewidth=1)
        bottom.set_xlabel(unit)
        bottom.ticklabel_format(axis='y', useOffset=False)
        bottom.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        if bottom is not axes[1, 0]:
            bottom.sharey(axes[1, 0])
    axes[1, 0].autoscale()
    axes[0, 0].legend()
    axes[0, 0].set_ylabel('loss')
    axes[1, 0].set_ylabel('DWA weight')
    return figure
