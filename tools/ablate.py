"""Train a set of configs over seeds and tabulate the results. Repeat a command to resume it."""

import argparse
from pathlib import Path


def parse_args(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('configs', nargs='*', help='config files, or the names of shipped ones')
    parser.add_argument(
        '--table',
        action='append',
        default=[],
        choices=['1', '2', '3', 'siou', 'extras'],
        help="the rows of a CRRS table, of the SIoU paper's, or the ones in neither; can repeat",
    )
    parser.add_argument('--base', help="the config that ablations inherit from, for the paper's")
    parser.add_argument('--seeds', type=int, nargs='+', default=[0], help='(default: 0)')
    parser.add_argument('--work-dir', default='work_dirs/ablate', help='(default: %(default)s)')
    parser.add_argument('--max-epochs', type=int, help='rescale the whole schedule to this length')
    parser.add_argument('--data-root', help="the dataset's folder")
    parser.add_argument(
        '--slices',
        type=int,
        nargs=2,
        metavar=('TRAIN', 'HELD_OUT'),
        help='train and score on this many images of the training set, and never read val',
    )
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
    parser.add_argument(
        '--jobs', type=int, default=1, help='runs at a time; if several, with one thread each'
    )
    args = parser.parse_args(argv)
    if not (args.configs or args.table):
        parser.error('give some configs, or --table')
    return args


def main(argv: list[str] | None = None) -> int:
    args = parse_args(argv)
    from mmcrrs.apis import parse_options
    from mmcrrs.config.loading import find_config
    from mmcrrs.experiments.ablation import plan_runs, run_ablation
    from mmcrrs.experiments.recipes import ABLATION_DIR, TABLES, Recipe
    from mmcrrs.experiments.report import markdown

    folder, own = Path(args.work_dir), dict.fromkeys(find_config(c).stem for c in args.configs)
    tables = {
        f'table_{name}': {row: TABLES[name].get(row) for row in [*TABLES[name], *own]}
        for name in args.table
    }
    shipped = [ABLATION_DIR / f'{row}.py' for name in args.table for row in TABLES[name]]
    options = parse_options(args.cfg_options)
    recipe = Recipe(args.base, options, args.data_root, args.max_epochs, args.amp, args.slices)
    plan = plan_runs([*shipped, *args.configs], recipe, args.seeds, folder, args.processes)
    reports = run_ablation(plan, folder, tables or {'results': own}, args.jobs)
    for name, rows in reports.items():
        print(f'\n{markdown(rows)}\nWritten to {folder / name}.md and {folder / name}.json')
    return int(any(row.failures for rows in reports.values() for row in rows))


if __name__ == '__main__':
    parse_args(None)  # Answers --help and bad arguments before the slow imports.
    from mmcrrs.errors import report_errors

    report_errors(main)
