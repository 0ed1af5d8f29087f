"""The SIoU paper's genetic search over θ and the loss weights.

The search keeps no state but its runs' folders. Its sampler is seeded, so a second start asks for
the same trials again, finds the finished ones, and carries on exactly where the first would have.
"""

import copy
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..config.walking import Settings
from ..config.writing import write_config
from ..errors import InputError, require_count
from ..files import write_text
from .runs import Run, RunDiverged, RunFailed, data_digest, require_seed

FITNESS = 'polygon/mAP'
THETA_RANGE = (2.0, 6.0)
# A weight is searched as a factor on the config's own, which keeps the mix of its losses.
FACTOR_RANGE = (0.25, 4.0)
Genes = dict[str, float]


@dataclass(frozen=True)
class Trial:
    """A finished trial. Its `fitness` is its mAP on the held-out slice, or 0 if it `diverged`."""

    number: int
    genes: Genes
    fitness: float
    diverged: bool = False


def import_optuna() -> Any:
    """Optuna, which is an optional extra."""
    try:
        import optuna
    except ImportError as error:
        raise InputError(
            "the search needs Optuna: run `pip install '.[tune]'` in a checkout, or "
            '`pip install optuna`'
        ) from error
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    return optuna


def _losses(settings: Settings) -> tuple[list[Settings], Settings]:
    head = settings['model'].get('bbox_head', {})
    if not (head.get('loss_reg') and head.get('loss_cls')):
        raise InputError(
            'the search needs a config whose model.bbox_head has loss_reg and loss_cls'
        )
    regression = head['loss_reg']
    return [regression] if isinstance(regression, dict) else regression, head['loss_cls']


def own_genes(settings: Settings) -> Genes:
    """The genes that leave a config as it is. θ is among them only if a loss uses it."""
    genes = dict(reg_factor=1.0, cls_factor=1.0)
    for loss in _losses(settings)[0]:
        if loss.get('mode') == 'siou':
            return dict(theta=float(loss.get('theta', 4)), **genes)
    return genes


def with_genes(settings: Settings, genes: Genes) -> Settings:
    """A copy of the settings with this θ, and with the loss weights scaled."""
    settings = copy.deepcopy(settings)
    regression, classification = _losses(settings)
    for losses, gene in ((regression, 'reg_factor'), ([classification], 'cls_factor')):
        for loss in losses:
            loss['loss_weight'] = loss.get('loss_weight', 1.0) * genes[gene]
            if loss.get('mode') == 'siou':
                loss['theta'] = genes['theta']
    return settings


def _evaluate(run: Run, number: int, genes: Genes) -> Trial:
    """Divergence is the genes' doing and counts. Any other failure says nothing about them."""
    try:
        metrics = run.finish()
    except RunFailed as error:
        if not isinstance(error, RunDiverged) or number == 0:
            raise InputError(f'trial {number} failed: {error} (see {run.log})') from error
        metrics = {FITNESS: 0.0, 'diverged': True}
        write_text(run.folder / 'metrics.json', json.dumps(metrics))
    if (fitness := metrics.get(FITNESS)) is None:
        raise InputError('the held-out slice has no object to find: raise --held-out-images')
    for checkpoint in run.folder.glob('*.pth'):
        checkpoint.unlink()  # They served only to resume this trial.
    return Trial(number, genes, fitness, 'diverged' in metrics)


def evolve(
    settings: Settings, work_dir: Path, population: int = 8, seed: int = 0, processes: int = 1
) -> Iterator[Trial]:
    """Trials without end: first the config as it is, then NSGA-II's, none of them twice."""
    optuna = import_optuna()
    require_count('--population', population, 2)
    require_count('--processes', processes)
    require_seed(seed)
    settings = {**settings, 'randomness': {**(settings.get('randomness') or {}), 'seed': seed}}
    tried, data = [own_genes(settings)], data_digest(settings)
    between = optuna.distributions.FloatDistribution
    space = {
        gene: between(*THETA_RANGE) if gene == 'theta' else between(*FACTOR_RANGE, log=True)
        for gene in tried[0]
    }

    def evaluate() -> Trial:
        number = len(tried) - 1
        run = Run(work_dir / f'trial_{number:03}', with_genes(settings, tried[-1]), processes, data)
        return _evaluate(run, number, tried[-1])

    yield evaluate()
    sampler = optuna.samplers.NSGAIISampler(population_size=population, seed=seed)
    study = optuna.create_study(direction='maximize', sampler=sampler)
    while True:
        asked = study.ask(space)
        genes = {gene: round(value, 3) for gene, value in asked.params.items()}
        if genes in tried:  # A child can equal its parent.
            study.tell(asked, state=optuna.trial.TrialState.PRUNED)
            continue
        tried.append(genes)
        trial = evaluate()
        study.tell(asked, trial.fitness)
        yield trial


def search(
    trials: Iterator[Trial],
    full: Settings,
    work_dir: Path,
    count: int,
    threshold: float | None = None,
) -> Trial:
    """Take `count` trials, or until one's fitness reaches `threshold`, and return the best.

    After each, `trials.json` lists them all and `best.py` holds `full` with the best genes.
    """
    done: list[Trial] = []
    for trial in trials:
        done.append(trial)
        best = max(done, key=lambda t: t.fitness)
        genes = ' '.join(f'{gene}={value:g}' for gene, value in trial.genes.items())
        outcome = 'diverged' if trial.diverged else f'mAP {trial.fitness:.4f}'
        print(f'[{len(done)}/{count}] trial {trial.number}: {genes}: {outcome}', flush=True)
        write_text(work_dir / 'trials.json', json.dumps([asdict(t) for t in done], indent=1) + '\n')
        comment = (
            f'Written by tune.py, which rewrites it: trial {best.number}, the best of {len(done)}, '
            f'with a held-out mAP of {best.fitness:.4f}.\n{best.genes}'
        )
        write_config(work_dir / 'best.py', with_genes(full, best.genes), comment)
        if len(done) >= count or (threshold is not None and best.fitness >= threshold):
            break
    return best
