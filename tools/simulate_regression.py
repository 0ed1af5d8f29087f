"""Compare regression losses without a network: the SIoU paper's simulation, and one for stars."""

import argparse
from pathlib import Path


def parse_args(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--only', choices=['boxes', 'stars'], help='(default: both)')
    parser.add_argument('--work-dir', default='work_dirs/simulation', help='(default: %(default)s)')
    parser.add_argument(
        '--annotations', help='a COCO file of outlines for the stars (default: synthetic ones)'
    )
    parser.add_argument(
        '--points', type=int, default=5000, help='of 343 box cases each (default: %(default)s)'
    )
    parser.add_argument('--iterations', type=int, default=100, help='(default: %(default)s)')
    parser.add_argument('--seed', type=int, default=0, help='picks the starts (default: 0)')
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    args = parse_args(argv)
    from mmcrrs.experiments.simulation import run_box_simulation, run_star_simulation

    out = Path(args.work_dir)
    if args.only != 'boxes':  # First, so that a bad annotation file is refused at once.
        print(run_star_simulation(out, args.annotations, args.iterations, args.seed))
    if args.only != 'stars':
        print(run_box_simulation(out, args.points, args.iterations, args.seed))
    print(f'The tables and figures are in {out}')


if __name__ == '__main__':
    parse_args(None)  # Answers --help and bad arguments before the slow imports.
    from mmcrrs.errors import report_errors

    report_errors(main)
