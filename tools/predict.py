"""Find polygons in an image, a folder of images, a video, a camera or a stream."""

import argparse
import sys


def parse_args(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        'model', metavar='MODEL', help='street, a checkpoint, a work directory or an .onnx file'
    )
    parser.add_argument(
        'input',
        metavar='INPUT',
        help="an image, a folder of images, a video, a camera's index, or an RTSP or HTTP URL",
    )
    parser.add_argument(
        '--out-dir', required=True, help='for predictions.json, and pictures/ or predictions.mp4'
    )
    parser.add_argument(
        '--score-thr',
        type=float,
        help='the least score (default: 0.3 in pictures, and in the JSON file the same as test.py)',
    )
    parser.add_argument('--classes', nargs='+', metavar='NAME', help='report only these classes')
    parser.add_argument(
        '--views',
        choices=['whole', 'tiles', 'ceiling', 'upright', 'auto'],
        help='how to look at a frame (default: whole, but for street what suits the camera)',
    )
    parser.add_argument(
        '--calibration', metavar='PATH', help="a file, or a folder with one of each image's name"
    )
    parser.add_argument(
        '--pose',
        type=float,
        nargs=3,
        metavar=('PITCH', 'ROLL', 'HEIGHT'),
        help="degrees down, degrees clockwise and metres (default: the calibration's extrinsic)",
    )
    parser.add_argument(
        '--fov',
        type=float,
        metavar='DEGREES',
        help='in the place of a calibration: the angle that the lens spans, from its data sheet',
    )
    parser.add_argument(
        '--vehicle',
        type=float,
        nargs=4,
        metavar=('REAR', 'FRONT', 'WIDTH', 'HEIGHT'),
        help="the own body in metres (default: a usual car, if the pose is a car camera's)",
    )
    parser.add_argument(
        '--standing',
        nargs='+',
        metavar='NAME',
        help='with a pose: the classes that stand on the ground (default: as the model states)',
    )
    parser.add_argument(
        '--from-above', action='store_true', help='with a pose: draw a map beside each picture'
    )
    for flag, text in (
        ('--max-per-img', 'the most detections in an image'),
        ('--nms-pre', 'the most candidates that go into NMS'),
        ('--top-k', 'the most candidates that are refined'),
    ):
        parser.add_argument(
            flag, type=int, metavar='N', help=f"{text}; 0 for no cap (default: the model's)"
        )
    parser.add_argument(
        '--bit-depth',
        type=int,
        help='the bits that 16-bit images use (default: as in training, or else measured)',
    )
    parser.add_argument('--rays', action='store_true', help="draw each polygon's centre and rays")
    parser.add_argument('--no-pictures', action='store_true', help='write no pictures or video')
    parser.add_argument(
        '--formats',
        nargs='+',
        default=[],
        metavar='NAME',
        help='also write labelme, yolo or mot files',
    )
    parser.add_argument('--track', action='store_true', help='give each object an id that lasts')
    parser.add_argument(
        '--regions', metavar='FILE', help='a LabelMe file of lines and zones, in which to count'
    )
    parser.add_argument(
        '--interval', type=float, default=60, help='seconds in a row of summary.csv (default: 60)'
    )
    parser.add_argument(
        '--looking',
        choices=['auto', 'down', 'ahead'],
        help='which way the camera looks, and so where objects stand (default: auto)',
    )
    parser.add_argument('--fps', type=float, help='take a folder of images as a video of this rate')
    parser.add_argument('--show', action='store_true', help='show the pictures in a window')
    parser.add_argument('--resume', action='store_true', help='go on with a run that was stopped')
    parser.add_argument('--overwrite', action='store_true', help='replace an earlier output')
    parser.add_argument('--batch-size', type=int, default=4, help='(default: %(default)s)')
    parser.add_argument(
        '--no-reuse',
        action='store_true',
        help='compute all of each frame of a video, and not only what has changed',
    )
    parser.add_argument(
        '--precision',
        choices=['auto', 'float32'],
        default='auto',
        help='auto, the default, is bfloat16 on a CPU that has it',
    )
    parser.add_argument('--device', help='such as cpu or cuda:1 (default: a GPU if there is one)')
    parser.add_argument(
        '--import',
        dest='imports',
        action='append',
        default=[],
        metavar='MODULE',
        help='import a module that registers layers of your own',
    )
    parser.add_argument(
        '--allow-type',
        action='append',
        default=[],
        metavar='NAME',
        help='let the checkpoint build this registered class',
    )
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> int:
    args = parse_args(argv)
    from mmcrrs import apis
    from mmcrrs.tracking.plan import format_totals
    from mmcrrs.visualization.drawing import DRAWN_SCORE

    if args.imports:
        apis.import_modules(args.imports)
    inferencer = apis.PolygonInferencer(
        args.model,
        args.device,
        args.allow_type,
        max_per_img=args.max_per_img,
        nms_pre=args.nms_pre,
        top_k=args.top_k,
        bit_depth=args.bit_depth,
        views=args.views,
        calibration=args.calibration,
        pose=args.pose,
        fov=args.fov,
        vehicle=args.vehicle,
        precision=args.precision,
        reuse=not args.no_reuse,
        classes=args.classes,
        standing=args.standing,
    )
    report = apis.run_prediction(
        inferencer,
        args.input,
        args.out_dir,
        score_thr=args.score_thr,
        batch_size=args.batch_size,
        pictures=not args.no_pictures,
        rays=args.rays,
        from_above=args.from_above,
        overwrite=args.overwrite,
        resume=args.resume,
        show=args.show,
        formats=args.formats,
        track=args.track,
        regions=args.regions,
        looking=args.looking,
        interval=args.interval,
        fps=args.fps,
    )
    least = inferencer.settings.score_thr if args.score_thr is None else args.score_thr
    print(
        f'{args.out_dir}: {report.detections} detections that score at least {least:g}, '
        f'in {report.images} image(s).'
    )
    if report.resumed:
        print(f'{report.resumed} of them were done already.')
    if report.dropped:
        print(f'{report.dropped} frame(s) were dropped, to keep up.')
    if report.counts:
        print(format_totals(report.counts))
    elif args.score_thr is None and not (args.no_pictures or args.track):
        print(f'Those from {DRAWN_SCORE} up are drawn. --score-thr sets both thresholds.')
    if report.modes and (args.views or inferencer.settings.views) == 'auto':
        modes = ', '.join(f'{mode} for {count}' for mode, count in report.modes.items())
        print(f'Views: {modes}.')
    if names := report.passed_over:
        print(f'Passed over {len(names)} name(s) that are not images, such as {names[0]!r}.')
    for message in report.failures:
        print(f'error: {message}', file=sys.stderr)
    return 1 if report.failures else 0


if __name__ == '__main__':
    parse_args(None)  # Answers -h before the slow imports.
    from mmcrrs.errors import report_errors

    report_errors(main)
