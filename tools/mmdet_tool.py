"""Run one of MMDetection's own tools, such as browse_dataset, with mmcrrs imported first."""

import argparse


def parse_args(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('name', help='such as browse_dataset, confusion_matrix or get_flops')
    parser.add_argument('arguments', nargs=argparse.REMAINDER, help="the tool's own")
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    args = parse_args(argv)
    from mmcrrs.compat.mmdet_tools import run_mmdet_tool
    from mmcrrs.config.loading import find_config

    # A shipped config can be named by its file name, as for the other tools.
    is_config = [text.endswith('.py') and '=' not in text for text in args.arguments]
    pairs = zip(args.arguments, is_config, strict=True)
    run_mmdet_tool(args.name, [str(find_config(text)) if own else text for text, own in pairs])


if __name__ == '__main__':
    parse_args(None)  # Answers -h before the slow imports.
    from mmcrrs.errors import report_errors

    report_errors(main)
