"""Convert LabelMe, YOLO, DOTA, VOC, instance-mask or WoodScape labels to one COCO file."""

import argparse
import shlex
from pathlib import Path


def split_pair(text: str) -> tuple[str, str]:
    name, _, split = text.rpartition('=')
    if not name:
        raise argparse.ArgumentTypeError(f'expected NAME=train, NAME=val or NAME=test, got {text}')
    return name, split


def parse_args(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add('kind', metavar='FORMAT', help='such as labelme, yolo, dota, voc, masks or woodscape')
    add('folder', metavar='SOURCE', help="the dataset's folder")
    add('out', metavar='OUT.json', help='image paths are stored relative to this')
    add('--overwrite', action='store_true', help='replace OUT.json if it exists')
    add(
        '--split',
        type=split_pair,
        action='append',
        default=[],
        metavar='NAME=SPLIT',
        help='put a folder or a subset in train, val or test; may be repeated',
    )
    add('--boxes', action='store_true', help='rectangles are the true shapes, and not boxes')
    add(
        '--polygons',
        action='store_true',
        help='yolo: rows that look like poses or boxes are outlines',
    )
    add(
        '--angles',
        choices=['degrees', 'radians'],
        help='yolo: the number after each box is a clockwise angle in this unit',
    )
    add('--images', metavar='DIR', help='masks: the folder of images')
    add('--masks', metavar='DIR', help='masks: the folder of masks')
    add('--class-name', metavar='NAME', help='masks: the class of the objects')
    add(
        '--ids',
        choices=['objects', 'classes'],
        help='masks: an id is one object, or a class of which each separate piece is an object',
    )
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    args = parse_args(argv)
    from mmcrrs.data_tools.convert import convert_dataset

    args.split = dict(args.split)
    summary = convert_dataset(**vars(args))
    out = Path(args.out)
    if summary.boxes:
        command = ['outline_boxes', args.out, str(out.with_stem(f'{out.stem}_outlines'))]
    else:
        command = ['make_config', args.out, str(out.with_suffix('.py'))]
    print(f'{summary}\nWrote {summary.images} images to {args.out}. Next:')
    print(f'  mmcrrs {shlex.join(command)}')


if __name__ == '__main__':
    parse_args(None)  # Answers --help and bad arguments before the slow import.
    from mmcrrs.errors import report_errors

    report_errors(main)
