"""Train a detector."""

import argparse
import os


def parse_args(argv: list[str] | None) -> argparse.Namespace:
    # mim adds flags of its own if this help names a flag for the number of GPUs.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('config', help='a config file')
    parser.add_argument('--work-dir', help='for logs and checkpoints (default: work_dirs/CONFIG)')
    parser.add_argument('--data-root', help="the dataset's folder")
    parser.add_argument('--max-epochs', type=int, help='rescale the whole schedule to this length')
    parser.add_argument('--amp', action='store_true', help='use mixed precision')
    parser.add_argument(
        '--auto-scale-lr', action='store_true', help='scale the learning rate with the batch size'
    )
    parser.add_argument(
        '--resume',
        nargs='?',
        const=True,
        default=False,
        metavar='CHECKPOINT',
        help="continue from this checkpoint, or from the work directory's latest",
    )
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
    from mmcrrs.apis import load_config, parse_options, run_training

    options = {**parse_options(args.cfg_options), 'launcher': args.launcher}
    if args.auto_scale_lr:
        options['auto_scale_lr.enable'] = True
    cfg = load_config(
        args.config,
        options,
        work_dir=args.work_dir,
        data_root=args.data_root,
        max_epochs=args.max_epochs,
    )
    run_training(cfg, args.resume == 'auto' or args.resume, args.amp)


if __name__ == '__main__':
    parse_args(None)  # Answers -h, which mim asks first, before the slow imports.
    from mmcrrs.errors import report_errors

    report_errors(main)
