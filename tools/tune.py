"""Search for SIoU's theta and the loss weights on a slice of the training set.

Repeat a command to resume it, or with a higher --trials to go further.
"""

import argparse
from dataclasses import replace
from pathlib import Path


def parse_args(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('config', help='a config file, or the name of a shipped one: siou.py')
    parser.add_argument('--base', help="the config that an ablation inherits from, for the paper's")
    parser.add_argument('--work-dir', default='work_dirs/tune', help='(default: %(default)s)')
    parser.add_argument('--trials', type=int, default=40, help='stop at this many (default: 40)')
    parser.add_argument('--threshold', type=float, help='or at this held-out mAP, from 0 to 1')
    parser.add_argument('--population', type=int, default=8, help='of a generation (default: 8)')
    parser.add_argument('--train-images', type=int, help='to train on (default: a fifth)')
    parser.add_argument('--held-out-images', type=int, help='to score on (default: a tenth)')
    parser.add_argument('--max-epochs', type=int, default=10, help='of a trial (default: 10)')
    parser.add_argument('--seed', type=int, default=0, help='for slices, search and training')
    parser.add_argument('--data-root', help="the dataset's folder")
    parser.add_argument('--amp', action='store_true', help='use mixed precision')
    parser.add_argument(
        '--cfg-options',
        nargs='+',
        action='extend',
        default=[],
        metavar='KEY=VALUE',
        help='override config values in every run',
    )
    parser.add_argument(
        '--processes', type=int, default=1, help='for each run, such as one a GPU (default: 1)'
    )
    args = parser.parse_args(argv)
    if args.trials < 1:
        parser.error(f'--trials must be at least 1, got {args.trials}')
    if args.threshold is not None and not 0 <= args.threshold <= 1:
        parser.error(f'--threshold must be from 0 to 1, got {args.threshold}')
    return args


def main(argv: list[str] | None = None) -> None:
    args = parse_args(argv)
    from mmcrrs.apis import parse_options
    from mmcrrs.experiments.recipes import Recipe
    from mmcrrs.experiments.slices import on_training_slices
    from mmcrrs.experiments.tuning import evolve, import_optuna, own_genes, search

    import_optuna()
    work_dir = Path(args.work_dir)
    recipe = Recipe(args.base, parse_options(args.cfg_options), args.data_root, amp=args.amp)
    recipe.announce(args.config)
    full = recipe.settings(args.config)
    if 'theta' not in own_genes(full):
        print('No loss here uses theta, so only the weights are searched. siou.py has one.')
    short = replace(recipe, max_epochs=args.max_epochs).settings(args.config)
    sliced = on_training_slices(short, args.train_images, args.held_out_images, args.seed)
    trials = evolve(sliced, work_dir, args.population, args.seed, args.processes)
    best = search(trials, full, work_dir, args.trials, args.threshold)
    if best.fitness == 0:
        print('Every trial scored 0, so nothing was learnt: raise --max-epochs or --train-images.')
    print(f'Trial {best.number} is the best. Its config, for all the data: {work_dir / "best.py"}')


if __name__ == '__main__':
    parse_args(None)  # Answers --help and bad arguments before the slow imports.
    from mmcrrs.errors import report_errors

    report_errors(main)
