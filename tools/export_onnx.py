"""Export a checkpoint as one ONNX file, and check it against torch."""

import argparse


def parse_args(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        'checkpoint', metavar='CHECKPOINT', help='or street, or a work directory for its best one'
    )
    parser.add_argument('out', metavar='OUT.onnx')
    parser.add_argument(
        '--top-k',
        type=int,
        metavar='N',
        help="the most candidates that are refined; 0 for no cap (default: the model's)",
    )
    parser.add_argument(
        '--int8', action='store_true', help='a DINOv2 backbone in 8 bits: faster, for a little AP'
    )
    parser.add_argument('--overwrite', action='store_true', help='replace an earlier export')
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


def main(argv: list[str] | None = None) -> None:
    args = parse_args(argv)
    from mmcrrs.apis import export_onnx, import_modules

    import_modules(args.imports)
    error = export_onnx(
        args.checkpoint, args.out, args.overwrite, args.allow_type, args.top_k, args.int8
    )
    which = 'Before rounding to 8 bits, its vertices were' if args.int8 else 'Its vertices are'
    print(f"Wrote {args.out}. {which} within {error:.1g} px of torch's.")


if __name__ == '__main__':
    parse_args(None)  # Answers -h before the slow imports.
    from mmcrrs.errors import report_errors

    report_errors(main)
