"""Write a fixed, seeded copy of a COCO-format set as a fisheye lens would see it."""

import argparse


def parse_args(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('annotations', metavar='ANNOTATIONS.json', help='a COCO-format file')
    parser.add_argument('out', metavar='OUT_DIR', help='a new or empty folder')
    parser.add_argument(
        '--images', metavar='DIR', help='the photos (default: as make_config finds them)'
    )
    parser.add_argument(
        '--calibration', metavar='FILE', help="the lens (default: WoodScape's front camera)"
    )
    parser.add_argument('--width', type=int, help="in pixels (default: the calibration's)")
    parser.add_argument('--views', type=int, default=1, help='of each photo (default: 1)')
    parser.add_argument('--seed', type=int, default=0, help='picks the views (default: 0)')
    parser.add_argument(
        '--pose',
        type=float,
        nargs=3,
        metavar=('PITCH', 'ROLL', 'HEIGHT'),
        help="stand each photo upright on this camera's horizon (default: anywhere, with no roll)",
    )
    parser.add_argument(
        '--field-of-view',
        type=float,
        nargs=2,
        default=(100, 140),
        metavar=('LEAST', 'MOST'),
        help="degrees across a photo's longer side (default: 100 140)",
    )
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    args = parse_args(argv)
    from mmcrrs.data_tools.warp_dataset import warp_dataset
    from mmcrrs.tables import format_table

    counts = warp_dataset(
        args.annotations,
        args.out,
        images=args.images,
        calibration=args.calibration,
        width=args.width,
        views=args.views,
        seed=args.seed,
        pose=args.pose,
        field_of_view=tuple(args.field_of_view),
    )
    print(format_table([args.out, 'count'], counts.items()))


if __name__ == '__main__':
    parse_args(None)  # Answers -h before the slow imports.
    from mmcrrs.errors import report_errors

    report_errors(main)
