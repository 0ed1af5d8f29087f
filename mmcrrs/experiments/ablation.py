"""Training a set of configs over seeds."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path

from ..config.loading import find_config
from ..errors import InputError, require_count
from ..visualization.figures import save_figure
from .dwa_plots import History, plot_history, read_history, weight_movement
from .recipes import Recipe, Table
from .report import Row, write_report
from .runs import Run, RunFailed, data_digest, require_seed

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
    data = {name: data_digest(values) for name, values in settings.items()}
    plan = {}
    for seed in seeds:  # Seed by seed, so that an unfinished experiment has every row.
        require_seed(seed)
        for name, values in settings.items():
            seeded = {**values, 'randomness': {**(values.get('randomness') or {}), 'seed': seed}}
            plan[name, seed] = Run(work_dir / name / f'seed_{seed}', seeded, processes, data[name])
            plan[name, seed].check()
    return plan


def _plot(run: Run, history: History, title: str) -> None:
    hook = run.settings.get('default_hooks', {}).get('dwa') or {}
    unit = 'epoch' if hook.get('by_epoch', True) else 'iteration'
    save_figure(plot_history(history, title, unit), run.folder / 'dwa.png')


def run_ablation(
    plan: Plan, folder: Path, tables: Mapping[str, Table], jobs: int = 1
) -> dict[str, list[Row]]:
    """Finish every run, `jobs` at a time, and after each rewrite the `tables` in `folder`.

    A table is a .md and a .json file, by its name. A failed run is noted in its row and stops no
    other.
    """
    require_count('--jobs', jobs)
    rows = {name: Row(name) for name, _ in plan}
    # The copies share their results, so a row of two tables shows in both.
    reports = {
        title: [replace(rows[name], paper=paper) for name, paper in table.items()]
        for title, table in tables.items()
    }
    finished = sum(run.metrics() is not None for run in plan.values())
    print(f'{len(plan)} runs, {finished} finished. Logs: {folder}/*/seed_*/output.log', flush=True)
    stop, pool = threading.Event(), ThreadPoolExecutor(jobs)
    try:
        futures = {pool.submit(run.finish, jobs > 1, stop): key for key, run in plan.items()}
        for count, future in enumerate(as_completed(futures), 1):
            name, seed = key = futures[future]
            history = read_history(plan[key].folder)
            try:
                rows[name].metrics[seed], outcome = future.result(), 'done'
                if movement := weight_movement(history):
                    rows[name].dwa[seed] = movement
            except RunFailed as error:
                rows[name].failures[seed] = str(error)
                outcome = f'failed: {error} (see {plan[key].log})'
            print(f'[{count}/{len(plan)}] {name}, seed {seed}: {outcome}', flush=True)
            for title, report in reports.items():
                write_report(report, folder / title)
            if history:
                _plot(plan[key], history, f'{name}, seed {seed}')
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        stop.set()
    return reports
