"""Turn a box YOLOX checkpoint into a polygon model, with no training."""

import argparse


def parse_args(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('config', metavar='CONFIG', help="the polygon model's config")
    parser.add_argument('checkpoint', metavar='BOX_CHECKPOINT', help='a file or a URL')
    parser.add_argument('out', metavar='OUT.pth')
    parser.add_argument('--overwrite', action='store_true', help='replace an earlier output')
    parser.add_argument(
        '--cfg-options',
        nargs='+',
        action='extend',
        default=[],
        metavar='KEY=VALUE',
        help='override config values',
    )
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    args = parse_args(argv)
    from mmcrrs.apis import convert_box_checkpoint, load_config, parse_options

    cfg = load_config(args.config, parse_options(args.cfg_options))
    convert_box_checkpoint(cfg, args.checkpoint, args.out, args.overwrite)
    print(f'Wrote {args.out}.')


if __name__ == '__main__':
    parse_args(None)  # Answers -h before the slow imports.
    from mmcrrs.errors import report_errors

    report_errors(main)
