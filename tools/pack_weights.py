"""Write a checkpoint's trained layers alone, as in mmcrrs/weights/street.pth."""

import argparse
from pathlib import Path


def parse_args(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        'checkpoint', metavar='CHECKPOINT', help='or a work directory, for its last'
    )
    parser.add_argument('out', metavar='OUT.pth', type=Path)
    parser.add_argument('--overwrite', action='store_true', help='replace OUT.pth if it exists')
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    args = parse_args(argv)
    from mmcrrs.checkpoints.packing import pack_weights

    pack_weights(args.checkpoint, args.out, args.overwrite)
    print(f'Wrote {args.out}, of {args.out.stat().st_size / 1e6:.1f} MB.')


if __name__ == '__main__':
    parse_args(None)  # Answers -h before the slow imports.
    from mmcrrs.errors import report_errors

    report_errors(main)
