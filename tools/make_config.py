"""Write a short config that trains on a COCO file."""

import argparse
import shlex


def parse_args(argv: list[str] | None) -> argparse.Namespace:
    # What is not given is left to `make_config`, which has the defaults.
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument('annotations', metavar='ANNOTATIONS.json', help='a COCO file')
    parser.add_argument('out', metavar='OUT.py', help='the config to write')
    parser.add_argument(
        '--images', metavar='DIR', help="the image folder (default: the file's own, or images/)"
    )
    parser.add_argument('--val', metavar='VAL.json', help='validate on this file, with no split')
    parser.add_argument('--val-images', metavar='DIR', help='the image folder of --val')
    parser.add_argument(
        '--val-ratio',
        type=float,
        help="the share of images to validate on (default: the file's own split, or else 0.2)",
    )
    parser.add_argument('--seed', type=int, help='chooses those images (default: 0)')
    parser.add_argument(
        '--base',
        metavar='CONFIG',
        help='the config to inherit (default: dinov2_s_cameras_cpu.py, which fine-tunes street)',
    )
    parser.add_argument(
        '--classes', nargs='+', metavar='NAME', help='(default: every category that has objects)'
    )
    parser.add_argument(
        '--keep-classes', action='store_true', help="also keep street's other classes"
    )
    parser.add_argument('--overwrite', action='store_true', help='replace OUT.py if it exists')
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    args = parse_args(argv)
    from mmcrrs.apis import make_config

    print(make_config(**vars(args)))
    config = shlex.quote(args.out)
    print(f'Wrote {args.out}. Next, check the data and train:')
    print(f'  mmcrrs inspect_dataset {config}\n  mmcrrs train {config}')


if __name__ == '__main__':
    parse_args(None)  # Answers --help and bad arguments before the slow import.
    from mmcrrs.errors import report_errors

    report_errors(main)
