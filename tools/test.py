"""Score a trained detector, and optionally draw its predictions."""

import argparse
import os


def parse_args(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('config', help='a config file')
    parser.add_argument(
        'checkpoint', help='street, a checkpoint, or a work directory for its latest'
    )
    parser.add_argument('--work-dir', help='for logs and metrics (default: work_dirs/CONFIG)')
    parser.add_argument('--data-root', help="the dataset's folder")
    parser.add_argument(
        '--views', choices=['whole', 'tiles', 'ceiling', 'upright', 'auto'], help='as in predict.py'
    )
    parser.add_argument('--calibration', metavar='PATH', help="for views (default: the dataset's)")
    parser.add_argument(
        '--pose', type=float, nargs=3, metavar=('PITCH', 'ROLL', 'HEIGHT'), help='as in predict.py'
    )
    parser.add_argument('--fov', type=float, metavar='DEGREES', help='as in predict.py')
    parser.add_argument('--show-dir', help="draw each image's polygons into this folder")
    parser.add_argument('--show', action='store_true', help='draw them in a window')
    parser.add_argument('--wait-time', type=float, default=2, help='seconds for each, with --show')
    parser.add_argument('--out', help='pickle the predictions to this .pkl file')
    parser.add_argument(
        '--cfg-options',
        nargs='+',
        action='extend',
        default=[],
        metavar='KEY=VALUE',
        help='override config values',
    )
    parser.add_argument('--launcher', choices=['none', 'pytorch', 'slurm', 'mpi'], default='none')
    parser.add_argument('--local-rank', '--local_rank', type=int, default=0, help=argparse.SUPPRESS)
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    args = parse_args(argv)
    os.environ.setdefault('LOCAL_RANK', str(args.local_rank))
    from mmcrrs.apis import load_config, parse_options, run_test

    options = {**parse_options(args.cfg_options), 'launcher': args.launcher}
    if args.show:
        options['default_hooks.visualization'] = dict(
            draw=True, show=True, wait_time=args.wait_time
        )
    cfg = load_config(args.config, options, work_dir=args.work_dir, data_root=args.data_root)
    looking = dict(views=args.views, calibration=args.calibration, pose=args.pose, fov=args.fov)
    run_test(cfg, args.checkpoint, args.show_dir, args.out, **looking)


if __name__ == '__main__':
    parse_args(None)  # Answers -h before the slow imports.
    from mmcrrs.errors import report_errors

    report_errors(main)
