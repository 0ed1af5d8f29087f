"""Track and count the objects in a saved file from any detector, without a model."""

import argparse


def parse_args(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        'predictions', metavar='PREDICTIONS', help="a COCO-format file of one video's frames"
    )
    parser.add_argument('--out-dir', required=True, help='for predictions.json and the counts')
    parser.add_argument(
        '--regions', metavar='FILE', help='a LabelMe file of lines and zones, in which to count'
    )
    parser.add_argument(
        '--interval', type=float, default=60, help='seconds in a row of summary.csv (default: 60)'
    )
    parser.add_argument(
        '--looking',
        choices=['auto', 'down', 'ahead'],
        default='auto',
        help='which way the camera looks, and so where objects stand (default: auto)',
    )
    parser.add_argument('--fps', type=float, help="frames a second (default: the file's times)")
    parser.add_argument('--classes', nargs='+', metavar='NAME', help='keep only these classes')
    parser.add_argument('--calibration', metavar='PATH', help='as for predict.py')
    parser.add_argument(
        '--pose', type=float, nargs=3, metavar=('PITCH', 'ROLL', 'HEIGHT'), help='as for predict.py'
    )
    parser.add_argument('--fov', type=float, metavar='DEGREES', help='as for predict.py')
    parser.add_argument(
        '--formats', nargs='+', default=[], choices=['mot'], help="also write MOTChallenge's format"
    )
    parser.add_argument('--overwrite', action='store_true', help='replace an earlier output')
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    options = vars(parse_args(argv))
    from mmcrrs.tracking.plan import format_totals
    from mmcrrs.tracking.saved import track_file

    report = track_file(**options)
    print(
        f'{options["out_dir"]}: {report.tracks} track(s) in {report.images} frame(s), with '
        f'{report.filled} shape(s) added to fill gaps.'
    )
    if not report.timed:
        print('The frames have no times, and were taken to come ten a second. --fps sets the rate.')
    if report.counts:
        print(format_totals(report.counts))


if __name__ == '__main__':
    parse_args(None)  # Answers -h before the slow imports.
    from mmcrrs.errors import report_errors

    report_errors(main)
