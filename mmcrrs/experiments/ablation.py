"""Training a set of configs over seeds."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from ..apis.running import find_config
from ..errors import InputError, require_count
from .dwa_plots import plot_history, read_history
from .figures import save_figure
from .recipes import Recipe
from .report import Row, write_report
from .runs import Run, RunFailed, require_seed

Plan = dict[tuple[str, int], Run]


def plan_runs(
    configs: Sequence[str | Path],
    recipe: Recipe,
    seeds: Sequence[int],
    work_dir: Path,
    processes: int = 1,
) -> Plan:
    """A run for each config's name and seed. Any clash with earlier runs is refused here."""
    require_count('--processes', processes)
    paths: dict[str, Path] = {}
    for path in map(find_config, configs):
        if not paths.setdefault(path.stem, path).samefile(path):
            raise InputError(f'{path} and {paths[path.stem]} have the same name: rename one')
    for path in paths.values():
        recipe.announce(path)
    settings = {name: recipe.settings(path) for name, path in paths.items()}
    plan = {}
    for seed in seeds:  # Seed by seed, so that an unfinished experiment has every row.
        require_seed(seed)
        for name, values in settings.items():
            seeded = {**values, 'randomness': {**(values.get('randomness') or {}), 'seed': seed}}
            plan[name, seed] = Run(work_dir / name / f'seed_{seed}', seeded, processes)
            plan[name, seed].check()
    return plan


def _plot(run: Run, title: str) -> None:
    if history := read_history(run.folder):
        hook = run.settings.get('default_hooks', {}).get('dwa') or {}
        unit = 'epoch' if hook.get('by_epoch', True) else 'iteration'
        save_figure(plot_history(history, title, unit), run.folder / 'dwa.png')


def run_ablation(
    plan: Plan, report: Path, jobs: int = 1, paper: Mapping[str, float | None] | None = None
) -> list[Row]:
    """Finish every run, `jobs` at a time, and rewrite `report` (.md and .json) after each.

    A failed run is noted in its row and stops no other.
    """
    require_count('--jobs', jobs)
    rows = {name: Row(name, (paper or {}).get(name)) for name, _ in plan}
    finished = sum(run.metrics() is not None for run in plan.values())
    folder = report.parent
    print(f'{len(plan)} runs, {finished} finished. Logs: {folder}/*/seed_*/output.log', flush=True)
    stop, pool = threading.Event(), ThreadPoolExecutor(jobs)
    try:
        futures = {pool.submit(run.finish, jobs > 1, stop): key for key, run in plan.items()}
        for count, future in enumerate(as_completed(futures), 1):
            name, seed = key = futures[future]
            try:
                rows[name].metrics[seed], outcome = future.result(), 'done'
            except RunFailed as error:
                rows[name].failures[seed] = str(error)
                outcome = f'failed: {error} (see {plan[key].log})'
            print(f'[{count}/{len(plan)}] {name}, seed {seed}: {outcome}', flush=True)
            write_report(list(rows.values()), report)
            _plot(plan[key], f'{name}, seed {seed}')
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        stop.set()
    return list(rows.values())
