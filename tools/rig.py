"""Find the objects around several cameras, as one list and one map for each moment."""

import argparse
import sys
from pathlib import Path


def parse_args(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('model', metavar='MODEL', help='as for the tool predict')
    parser.add_argument(
        'inputs',
        metavar='INPUT',
        nargs='+',
        help='for each camera an image, folder, video or stream; or a folder of MOMENT_CAMERA.png',
    )
    parser.add_argument(
        '--out-dir', required=True, help='for objects.jsonl, and pictures/ or predictions.mp4'
    )
    parser.add_argument(
        '--calibration',
        nargs='+',
        default=[],
        metavar='PATH',
        help="a file for each input, or a folder with one of each camera's or image's name",
    )
    parser.add_argument('--fov', type=float, metavar='DEGREES', help='as for the tool predict')
    parser.add_argument(
        '--pose',
        type=float,
        nargs=3,
        metavar=('PITCH', 'ROLL', 'HEIGHT'),
        help="that of every camera, with --place (default: the calibrations' extrinsics)",
    )
    parser.add_argument(
        '--place',
        type=float,
        nargs=3,
        action='append',
        default=[],
        metavar=('X', 'Y', 'HEADING'),
        help='once for each camera: metres, and degrees to the left of x',
    )
    parser.add_argument(
        '--vehicle',
        type=float,
        nargs=4,
        metavar=('REAR', 'FRONT', 'WIDTH', 'HEIGHT'),
        help='as for the tool predict',
    )
    parser.add_argument('--score-thr', type=float, help='the least score (default: 0.3)')
    for flag in ('--classes', '--standing'):
        parser.add_argument(flag, nargs='+', metavar='NAME', help='as for the tool predict')
    parser.add_argument(
        '--views',
        choices=['whole', 'tiles', 'ceiling', 'upright', 'auto'],
        help='as for the tool predict',
    )
    parser.add_argument('--track', action='store_true', help='give each object one lasting id')
    parser.add_argument(
        '--regions',
        nargs='+',
        default=[],
        metavar='FILE',
        help='LabelMe files, each named after the camera that it was drawn on',
    )
    parser.add_argument(
        '--interval', type=float, default=60, help='seconds in a row of summary.csv (default: 60)'
    )
    parser.add_argument('--fps', type=float, help='take images as videos of this rate')
    parser.add_argument('--no-pictures', action='store_true', help='write no pictures or video')
    parser.add_argument('--resume', action='store_true', help='go on with a run that was stopped')
    parser.add_argument('--overwrite', action='store_true', help='replace an earlier output')
    parser.add_argument('--device', help='such as cpu or cuda:1 (default: a GPU if there is one)')
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> int:
    args = parse_args(argv)
    from mmcrrs import apis
    from mmcrrs.rig.moments import camera_names
    from mmcrrs.rig.options import rig_cameras
    from mmcrrs.tracking.plan import format_totals

    names = camera_names(args.inputs)
    regions = {Path(path).stem: path for path in args.regions}
    if len(regions) < len(args.regions):
        raise apis.InputError('--regions takes one file for a camera')
    options = ('fov', 'vehicle', 'score_thr', 'classes', 'standing', 'views', 'track')
    rig = apis.Rig(
        apis.load_model(args.model, args.device),
        rig_cameras(names, args.calibration, args.pose, args.place, len(args.inputs) > 1),
        regions=regions,
        **{name: getattr(args, name) for name in options},
    )
    report = apis.run_rig(
        rig,
        args.inputs,
        args.out_dir,
        fps=args.fps,
        pictures=not args.no_pictures,
        interval=args.interval,
        overwrite=args.overwrite,
        resume=args.resume,
    )
    print(f'{args.out_dir}: {report.moments} moment(s) of the cameras {", ".join(names)}.')
    if report.resumed:
        print(f'{report.resumed} of them were done already.')
    if new := report.moments - report.resumed:
        each, shared = report.objects / new, report.shared / new
        print(f'A moment has {each:.1f} object(s) on average, {shared:.1f} in several cameras.')
    for name, count in report.lacking.items():
        print(f'The camera {name} has no frame in {count} moment(s).')
    if report.counts:
        print(format_totals(report.counts))
    for message in report.failures:
        print(f'error: {message}', file=sys.stderr)
    return 1 if report.failures else 0


if __name__ == '__main__':
    parse_args(None)  # Answers -h before the slow imports.
    from mmcrrs.errors import report_errors

    report_errors(main)
