"""What `tools/make_config.py` does."""

from collections.abc import Sequence
from pathlib import Path

from ...config.loading import find_config, load_config
from ...config.walking import nested_dicts
from ...datasets.boxes import refuse_boxes
from ...errors import InputError, naming
from ...files import write_text
from .lines import config_lines
from .parts import choose_classes, describe, pair_files, read_part, split_file
from .start import choose_start, default_base


def make_config(
    annotations: str | Path,
    out: str | Path,
    *,
    images: str | Path | None = None,
    val: str | Path | None = None,
    val_images: str | Path | None = None,
    val_ratio: float | None = None,
    seed: int = 0,
    base: str | Path | None = None,
    classes: Sequence[str] | None = None,
    keep_classes: bool = False,
    overwrite: bool = False,
) -> str:
    """Write a config that works from any folder, and return a table of what it trains on.

    Args:
        annotations: a COCO file.
        out: the `.py` file to write.
        images: the folder that each `file_name` is relative to. By default it is the file's own,
            or `images` inside that.
        val: a second COCO file to validate on, in the place of a split.
        val_images: as `images`, for `val`.
        val_ratio: the share of images to validate on. By default it is the split that the image
            records name, or else 0.2.
        seed: chooses those images.
        base: the config to inherit from: a path, or the file name of one that ships here. The
            default fine-tunes `street`.
        classes: the categories to train on. By default they are all that have objects.
        keep_classes: the model also keeps the other classes of the weights that it starts from.
        overwrite: replace `out` if it exists.
    """
    out, base = Path(out), None if base is None else find_config(base)
    if out.suffix != '.py':
        raise InputError(f'{out}: a config must be a .py file')
    if out.exists() and (not overwrite or (base and out.samefile(base))):
        advice = 'it is the base' if overwrite else 'pass --overwrite to replace it'
        raise InputError(f'{out} exists already: {advice}')
    if val and val_ratio is not None:
        raise InputError('give either --val or --val-ratio, not both')
    if val_images and not val:
        raise InputError('--val-images needs --val')
    whole = read_part(annotations, images)
    parts = [whole, read_part(val, val_images, whole.folder)] if val else [whole]
    # One tool wrote both files, and a small one alone may not show which.
    mask_crowds = not any(part.file.marks_masks_as_crowds() for part in parts)
    for part in parts:
        part.mask_crowds = mask_crowds
    classes = choose_classes(whole, classes)
    with naming(annotations):
        refuse_boxes(whole.file, whole.objects(classes), images)
    train, held, split, summary = pair_files(*parts) if val else split_file(whole, val_ratio, seed)
    base = base or default_base(held)
    cfg = load_config(base)
    start = choose_start(base, cfg, classes, held, keep_classes)
    with naming(annotations):
        description = describe(classes, train, held, summary, start.kept)
    with naming(base):
        if any('ann_file' in m for m in nested_dicts([cfg.get('val_evaluator')])):
            raise InputError('its metric reads a file of its own: use PolygonMetric in the base')
        if any(step.get('with_mask') for step in nested_dicts(cfg.train_dataloader)):
            raise InputError(
                "it trains on MMDetection's masks, which a CocoPolygonDataset does not give. "
                'Inherit from it by hand, and point its CocoDataset at your files.'
            )
        lines = list(config_lines(base, cfg, classes, train, held, split, start))
    write_text(out, '\n'.join([*lines, '']))
    return f'{description}\n{start.remark}'
