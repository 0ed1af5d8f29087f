"""Time the polygon code beside its peers, on one thread. Run it on an otherwise idle machine."""

import argparse
import sys
from pathlib import Path


def parse_args(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        'rows',
        nargs='*',
        help='as in docs/performance.md (default: all but traffic and commands)',
    )
    parser.add_argument('--device', default='cpu', help='for the IoU, loss and prediction rows')
    parser.add_argument(
        '--runs', nargs='+', metavar='DIR', help="in the place of rows, time ablate.py's models"
    )
    parser.add_argument('--video', type=Path, help='for peer-video (default: a synthetic clip)')
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    args = parse_args(argv)
    from benchmarks import run_benchmarks
    from benchmarks.trained import time_runs

    if args.runs:
        print(time_runs(args.runs, args.device))
    else:
        print(run_benchmarks(args.rows, args.device, args.video))


if __name__ == '__main__':
    parse_args(None)  # Answers -h before the slow imports.
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from mmcrrs.errors import report_errors

    report_errors(main)
