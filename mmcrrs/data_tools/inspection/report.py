"""The inspection from start to end, and its text."""

import math
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from mmengine import Config
from mmengine.registry import init_default_scope
from mmengine.runner import set_random_seed

from ...checkpoints.history import History
from ...config.pipelines import get_img_scale
from ...datasets.looks import record_looks
from ...engine.data_checks import check_class_count
from ...errors import InputError
from ...files import write_text
from ...tables import format_table
from .measures import SMALL_SIDE, best_ap, count_small, mean_fits, objects_by_class
from .pictures import draw_sample, plot_fits, save_contact_sheet
from .reading import Split, decoding_errors, read_split

REPORT, PLOT, SHEET = 'dataset_report.txt', 'dataset_fits.png', 'dataset_samples.jpg'


@dataclass
class Inspection:
    """What `inspect_dataset` found. As a string, it is the report.

    Attributes:
        errors: each would stop training, or make its score meaningless.
        warnings: training would go on past these.
        counts: for 'train' and 'val', the objects of each class.
        fits: for each class that has objects, each kind of shape's mean IoU with its outlines.
        best: `PolygonMetric`'s values for perfect stars on the validation data.
        files: what was written.
    """

    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    fits: dict[str, dict[str, float]] = field(default_factory=dict)
    best: dict[str, float] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    _sections: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        problems = [
            '\n  '.join([f'{len(lines)} {kind}(s)' + (':' if lines else ''), *lines])
            for kind, lines in (('warning', self.warnings), ('error', self.errors))
        ]
        return '\n\n'.join([*self._sections, *problems])


def _add_counts(result: Inspection, splits: dict[str, Split], classes: list[str]) -> None:
    for name, split in splits.items():
        objects = objects_by_class(split.records, len(classes))
        result.counts[name] = dict(zip(classes, map(len, objects), strict=True))
        if empty := [label for label, count in result.counts[name].items() if not count]:
            result.warnings.append(f'{name} has no objects of the classes {empty}')
    flags = [
        [[instance['ignore_flag'] for instance in record['instances']] for record in split.records]
        for split in splits.values()
    ]
    rows = [
        *((name, *(counts[name] for counts in result.counts.values())) for name in classes),
        ('(ignore regions)', *(sum(map(sum, images)) for images in flags)),
        ('(images)', *map(len, flags)),
        ('(images with no object)', *(sum(map(all, images)) for images in flags)),
    ]
    result._sections.append('Objects:\n' + format_table(('', *splits), rows))


def _add_findings(result: Inspection, splits: dict[str, Split], decode: bool) -> None:
    notes: Counter[str] = Counter()
    for split in splits.values():
        result.errors += split.findings.errors
        result.errors += decoding_errors(split.records) if decode else []
        result.warnings += split.findings.dropped
        notes |= split.findings.notes  # Two splits of one file have the same notes.
    result.warnings += [f'{count} x {note}' for note, count in sorted(notes.items())]
    first = next(iter(splits.values()))
    result._sections += filter(None, [first.findings.split])
    if first.bit_depth:
        result._sections.append(f'16-bit images are read at a bit_depth of {first.bit_depth}.')
    if len(splits) == 2:
        trained, val = (
            History().adding(record_looks(splits['train'].records)),
            splits['val'].records,
        )
        result.warnings += [
            f'{record["img_path"]}: in both train and val, so it is left out of the score'
            for record, look in zip(val, record_looks(val), strict=True)
            if trained.knows_look(look)
        ]


def _add_fits(
    result: Inspection, splits: dict[str, Split], classes: list[str], rays: int, plot: Path
) -> None:
    records = [record for split in splits.values() for record in split.records]
    objects = dict(zip(classes, objects_by_class(records, len(classes)), strict=True))
    result.fits = {name: mean_fits(own, rays) for name, own in objects.items() if own}
    if not result.fits:
        result.errors.append('there are no objects')
        return
    shapes = list(next(iter(result.fits.values())))
    table = [list(fits.values()) for fits in result.fits.values()]
    overall = np.average(table, 0, [len(objects[name]) for name in result.fits])
    rows = [('(all objects)', dict(zip(shapes, overall, strict=True))), *result.fits.items()]
    cells = [(name, *(f'{iou:.3f}' for iou in fits.values())) for name, fits in rows]
    result._sections.append('Mean IoU with the outline:\n' + format_table(('', *shapes), cells))
    plot_fits(rows, plot)
    result.files.append(plot)


def _add_best_ap(result: Inspection, val: Split, rays: int) -> None:
    best = result.best = best_ap(val.records, val.classes, rays)
    rows = [('(all classes)', best['mAP']), *((c, best[f'class/{c}']) for c in val.classes)]
    cells = [(name, 'n/a' if math.isnan(ap) else f'{ap:.3f}') for name, ap in rows]
    result._sections.append(
        f'The best AP on val with {rays} rays, by predicting every target exactly '
        f'(AP50 {best["mAP_50"]:.3f}, AP75 {best["mAP_75"]:.3f}):\n'
        + format_table(('', 'AP'), cells)
    )


def _add_contact_sheet(result: Inspection, train: Split, count: int, path: Path) -> None:
    tiles = []
    for index in np.resize(np.random.permutation(len(train.dataset)), count).tolist():
        try:
            sample = train.dataset[index]
        except Exception as error:  # Whatever stops the pipeline here would stop training too.
            result.errors.append(f'the training pipeline fails: {error}')
            continue
        if getattr(sample.get('gt_bboxes'), 'stars', None) is None:
            result.warnings.append('the training pipeline casts no rays, so no samples are drawn')
            return
        tiles.append(draw_sample(sample, train.classes))
    if tiles:
        save_contact_sheet(tiles, path)
        result.files.append(path)


def _check_model(result: Inspection, cfg: Config, splits: dict[str, Split]) -> None:
    first, *others = splits.values()
    try:
        check_class_count(cfg.get('model'), first.classes)
    except InputError as error:
        result.errors.append(str(error))
    if others and others[0].classes != first.classes:
        result.errors.append(f'train has the classes {first.classes}, val has {others[0].classes}')
        del splits['val']
    if (scale := get_img_scale(cfg)) and (small := count_small(first.records, scale)):
        result.warnings.append(
            f'{small} objects in {next(iter(splits))} are under {SMALL_SIDE} px each way at '
            f'img_scale={scale}: a larger scale makes them easier to find'
        )


def inspect_dataset(
    cfg: Config, out_dir: str | Path, samples: int = 12, seed: int = 0, decode: bool = True
) -> Inspection:
    """Inspect a config's training and validation data, and write the report and its pictures.

    Args:
        cfg: from `load_config`.
        out_dir: the folder to write to.
        samples: how many augmented samples the contact sheet shows.
        seed: chooses and augments them.
        decode: also decode every image, which finds damage that its header does not show.
    """
    if samples < 0 or not 0 <= seed < 2**32:
        raise InputError(f'samples and seed must not be negative, got {samples} and {seed}')
    init_default_scope(cfg.get('default_scope', 'mmdet'))
    rays = cfg.get('model', {}).get('bbox_head', {}).get('num_rays', 24)
    loaders = {name: cfg.get(f'{name}_dataloader') for name in ('train', 'val')}
    splits = {
        name: read_split(own.dataset, rays, cfg.get('bit_depth'))
        for name, own in loaders.items()
        if own
    }
    if not splits:
        raise InputError('the config has neither a train_dataloader nor a val_dataloader')
    result = Inspection()
    _add_findings(result, splits, decode)
    if splits := {name: split for name, split in splits.items() if split.records}:
        _check_model(result, cfg, splits)
        classes = next(iter(splits.values())).classes
        _add_counts(result, splits, classes)
        _add_fits(result, splits, classes, rays, Path(out_dir, PLOT))
    if any(result.counts.get('val', {}).values()):
        _add_best_ap(result, splits['val'], rays)
    if 'train' in splits:
        set_random_seed(seed)
        _add_contact_sheet(result, splits['train'], samples, Path(out_dir, SHEET))
    result.errors = list(dict.fromkeys(result.errors))
    write_text(Path(out_dir, REPORT), f'{result}\n')
    result.files.append(Path(out_dir, REPORT))
    return result
