"""Render seeded, synthetic fisheye street scenes in WoodScape's layout."""

import argparse


def parse_args(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        'out', metavar='OUT', help='a new or empty folder, or an earlier set to replace'
    )
    parser.add_argument('--images', type=int, default=1200, help='how many (default: %(default)s)')
    parser.add_argument('--width', type=int, default=1280, help='in pixels (default: %(default)s)')
    parser.add_argument('--seed', type=int, default=0, help='picks the scenes (default: 0)')
    parser.add_argument('--workers', type=int, help='processes (default: one a core, up to 8)')
    parser.add_argument(
        '--hard', action='store_true', help='more objects: smaller, more hidden and paler'
    )
    parser.add_argument(
        '--as-downloaded',
        action='store_true',
        help="as WoodScape's archives unpack: doubled folders and stray files",
    )
    parser.add_argument(
        '--rig',
        choices=['surround', 'ceiling'],
        help='scenes around a car with four cameras, or a walker under two; each image counts',
    )
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    args = parse_args(argv)
    # Imported late so that --help does not wait for MMDetection.
    from mmcrrs.data_tools.synthetic import write_dataset

    written = write_dataset(**vars(args))
    state = 'now holds' if written else 'already holds'
    print(f'{args.out} {state} {args.images} synthetic {"images" if args.rig else "scenes"}.')


if __name__ == '__main__':
    parse_args(None)  # Answers --help and bad arguments before the slow import.
    from mmcrrs.errors import report_errors

    report_errors(main)
