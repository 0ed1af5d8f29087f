"""Count a config's data, list its problems, and show how well polygons fit it."""

import argparse
from pathlib import Path


def parse_args(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('config', help='a config file')
    parser.add_argument('--data-root', help="the dataset's folder")
    parser.add_argument('--out-dir', help='for the report (default: work_dirs/CONFIG/inspection)')
    parser.add_argument('--samples', type=int, default=12, help='to draw (default: %(default)s)')
    parser.add_argument('--seed', type=int, default=0, help='chooses the samples (default: 0)')
    parser.add_argument(
        '--no-decode', action='store_true', help="check only each image's header, to save time"
    )
    parser.add_argument(
        '--cfg-options',
        nargs='+',
        action='extend',
        default=[],
        metavar='KEY=VALUE',
        help='override config values',
    )
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> int:
    args = parse_args(argv)
    from mmcrrs.apis import inspect_dataset, load_config, parse_options

    cfg = load_config(args.config, parse_options(args.cfg_options), data_root=args.data_root)
    out_dir = args.out_dir or Path(cfg.work_dir, 'inspection')
    result = inspect_dataset(cfg, out_dir, args.samples, args.seed, not args.no_decode)
    print(result, '', *(f'Wrote {path}' for path in result.files), sep='\n')
    return int(bool(result.errors))


if __name__ == '__main__':
    parse_args(None)  # Answers --help and bad arguments before the slow import.
    from mmcrrs.errors import report_errors

    report_errors(main)
