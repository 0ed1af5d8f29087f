"""Convert LabelMe, YOLO, instance-mask or WoodScape labels to one COCO file."""

import argparse
import shlex
from pathlib import Path


def parse_args(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('kind', choices=['labelme', 'yolo', 'masks', 'woodscape'])
    parser.add_argument('source', metavar='SOURCE', help="the dataset's folder")
    parser.add_argument('out', metavar='OUT.json', help='image paths are stored relative to this')
    parser.add_argument('--overwrite', action='store_true', help='replace OUT.json if it exists')
    parser.add_argument(
        '--boxes', action='store_true', help='yolo: take rows that hold only a box as rectangles'
    )
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    args = parse_args(argv)
    from mmcrrs.datasets.convert import convert_dataset

    summary = convert_dataset(args.kind, args.source, args.out, args.overwrite, args.boxes)
    files = shlex.join([args.out, str(Path(args.out).with_suffix('.py'))])
    print(f'{summary}\nWrote {summary.images} images to {args.out}. Next:')
    print(f'  mim run mmcrrs make_config {files}')


if __name__ == '__main__':
    parse_args(None)  # Answers --help and bad arguments before the slow import.
    from mmcrrs.errors import report_errors

    report_errors(main)
