"""Give each box in a COCO file an outline, drawn by SAM 2.1."""

import argparse
import shlex
from pathlib import Path


def parse_args(argv: list[str] | None) -> argparse.Namespace:
    # What is not given is left to `outline_boxes`, which has the defaults.
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    add = parser.add_argument
    add('annotations', metavar='IN.json', help='a COCO file with boxes')
    add('out', metavar='OUT.json', help='the same with outlines')
    add('--images', metavar='DIR', help='the image folder (default: as make_config finds it)')
    add('--model', metavar='NAME', help='or a folder (default: facebook/sam2.1-hiera-tiny)')
    add('--device', help='such as cpu or cuda:1 (default: a GPU if there is one)')
    add('--rectangles', action='store_true', help='outlines that are rectangles are boxes too')
    add('--overwrite', action='store_true', help='replace OUT.json if it exists')
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    args = parse_args(argv)
    from mmcrrs.apis import outline_boxes
    from mmcrrs.tables import format_table

    report = outline_boxes(**vars(args))
    if report.resumed:
        print(f'{report.resumed} image(s) were done already.')
    rows = {
        'boxes with a model-labelled outline': report.outlined,
        'boxes whose outline did not fit, now ignore regions': report.rejected,
        'boxes that cover no pixel, now ignore regions': report.empty,
        'other annotations, kept as they were': report.kept,
    }
    print(format_table((args.out, 'count'), rows.items()))
    files = shlex.join([args.out, str(Path(args.out).with_suffix('.py'))])
    if report.sheet:
        print(f'Look at the worst in {report.sheet}.')
    print(f'Next:\n  mmcrrs make_config {files}')


if __name__ == '__main__':
    parse_args(None)  # Answers -h before the slow imports.
    from mmcrrs.errors import report_errors

    report_errors(main)
