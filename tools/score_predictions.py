"""Score a file of predicted polygons, masks or boxes by mAP, and its tracks by HOTA and IDF1."""

import argparse


def name_pair(text: str) -> tuple[str, str]:
    old, _, new = text.partition('=')
    if not (old and new):
        raise argparse.ArgumentTypeError(f'expected PREDICTED=TRUE, got {text}')
    return old, new


def parse_args(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        'predictions', metavar='PREDICTIONS', help='a COCO-format file, or a COCO results list'
    )
    parser.add_argument(
        'truth',
        metavar='TRUTH',
        help='a COCO file, a WoodScape folder, a config for its test set, or MOTChallenge gt.txt',
    )
    parser.add_argument('--data-root', help="the folder of a config's dataset")
    parser.add_argument('--classes', nargs='+', metavar='NAME', help='score only these classes')
    parser.add_argument(
        '--ids', metavar='COCO.json', help="the file that a results list's ids refer to"
    )
    parser.add_argument(
        '--only-listed', action='store_true', help='score only the images that PREDICTIONS lists'
    )
    parser.add_argument(
        '--by-name',
        action='store_true',
        help='pair images by file name alone, whatever their folders',
    )
    parser.add_argument(
        '--rename',
        type=name_pair,
        nargs='+',
        action='extend',
        default=[],
        metavar='PREDICTED=TRUE',
        help="a predicted class's name in the truth, such as person=Pedestrian",
    )
    parser.add_argument(
        '--score-trained', action='store_true', help="also score the model's training images"
    )
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    args = parse_args(argv)
    from mmcrrs.apis import score_predictions

    score_predictions(
        args.predictions,
        args.truth,
        classes=args.classes,
        data_root=args.data_root,
        ids_from=args.ids,
        only_listed=args.only_listed,
        by_name=args.by_name,
        rename=dict(args.rename),
        score_trained=args.score_trained,
    )


if __name__ == '__main__':
    parse_args(None)  # Answers -h before the slow imports.
    from mmcrrs.errors import report_errors

    report_errors(main)
