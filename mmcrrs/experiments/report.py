"""An ablation's results as a table, with the mean and spread over seeds."""

import json
import statistics
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..files import write_text
from ..tables import format_table
from .runs import Metrics

SHOWN = ('mAP', 'mAP_50', 'mAP_75')


@dataclass
class Row:
    """One config's results by seed, and the mAP in % that a `paper` gives it.

    `dwa` holds the `weight_movement` of each finished run that has one.
    """

    name: str
    paper: float | None = None
    metrics: dict[int, Metrics] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)
    dwa: dict[int, dict[str, float]] = field(default_factory=dict)

    def summary(self) -> dict[str, dict[str, Any]]:
        """Each metric's mean, sample standard deviation and count, over the seeds that have it."""
        values: dict[str, list[float]] = {}
        for _, metrics in sorted(self.metrics.items()):
            for key, value in metrics.items():
                if value is not None:
                    values.setdefault(key, []).append(value)
        return {
            key: dict(
                mean=statistics.fmean(v), std=statistics.stdev(v) if v[1:] else None, n=len(v)
            )
            for key, v in values.items()
        }


def _cell(summary: Mapping[str, Any] | None) -> str:
    if summary is None:
        return 'n/a'
    spread = '' if summary['std'] is None else f' ± {100 * summary["std"]:.2f}'
    return f'{100 * summary["mean"]:.2f}{spread}'


def _dwa_cells(runs: Collection[Mapping[str, float]]) -> list[str]:
    if not runs:
        return ['', '']
    low, high = min(run['lowest'] for run in runs), max(run['highest'] for run in runs)
    return [f'{low:.3f} to {high:.3f}', f'{statistics.fmean(run["change"] for run in runs):.4f}']


def _code(text: str) -> str:
    """A user's text as a Markdown code span, which no viewer reads as markup."""
    return '`' + ' '.join(text.split()).replace('`', "'").replace('|', r'\|') + '`'


def markdown(rows: Sequence[Row]) -> str:
    """The table, and under it the reason for each failure."""
    summaries = [row.summary() for row in rows]
    keys = list(dict.fromkeys(k for summary in summaries for k in summary if k.endswith(SHOWN)))
    papers = any(row.paper is not None for row in rows)
    header = ['config', *keys, 'n', 'failed', *['paper, on its data'] * papers]
    weighted = any(row.dwa for row in rows)
    header += ['DWA weights', 'mean change'] * weighted
    cells = [
        [_code(row.name), *(_cell(summary.get(key)) for key in keys)]
        + [len(row.metrics), len(row.failures)]
        + ['' if row.paper is None else f'{row.paper:.2f}'] * papers
        + _dwa_cells(row.dwa.values()) * weighted
        for row, summary in zip(rows, summaries, strict=True)
    ]
    note = 'mAP in %, after the last epoch: the mean ± the sample standard deviation over n seeds.'
    failures = [
        f'- {_code(row.name)}, seed {seed}, failed: {_code(reason)}'
        for row in rows
        for seed, reason in sorted(row.failures.items())
    ]
    parts = [format_table(header, cells), note, '\n'.join(failures)]
    return '\n\n'.join(filter(None, parts)) + '\n'


def write_report(rows: Sequence[Row], stem: Path) -> None:
    """Write `stem.md`, and `stem.json` with every metric of every seed."""
    content = [
        dict(
            config=row.name,
            paper_map_percent=row.paper,
            summary=row.summary(),
            seeds=dict(sorted(row.metrics.items())),
            failures=dict(sorted(row.failures.items())),
            dwa=dict(sorted(row.dwa.items())),
        )
        for row in rows
    ]
    write_text(stem.with_suffix('.md'), markdown(rows))
    write_text(stem.with_suffix('.json'), json.dumps(content, indent=1, ensure_ascii=False) + '\n')
