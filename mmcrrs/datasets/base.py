"""What the polygon datasets share: reading every record up front, and reporting on it."""

import gc
import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from mmdet.datasets import BaseDetDataset
from mmengine.dist import all_gather_object, get_dist_info
from mmengine.logging import print_log

from ..cameras.calibration import fit_lens, read_lens
from ..cameras.lens import Lens
from ..collector import collector_paused
from ..errors import InputError, naming
from .pixel_cache import PixelCache
from .records import Findings
from .transforms import LoadImageFromFile

T = TypeVar('T')
Record = dict[str, Any]

MAX_ERRORS_SHOWN = 10
_SHARED = ContextVar('ranks_share_reading', default=False)


@contextmanager
def ranks_share_reading() -> Iterator[None]:
    """Inside this, each rank reads its share of a dataset. Every rank must build the same ones."""
    token = _SHARED.set(True)
    try:
        yield
    finally:
        _SHARED.reset(token)


def _balanced(records: list[Record], share: float) -> list[Record]:
    classes = [{i['bbox_label'] for i in r['instances'] if not i['ignore_flag']} for r in records]
    counts = Counter(label for own in classes for label in own)
    times = {label: math.ceil(math.sqrt(share * len(records) / n)) for label, n in counts.items()}
    pairs = zip(records, classes, strict=True)
    return [record for record, own in pairs for _ in range(max([1, *(times[c] for c in own)]))]


class PolygonDataset(BaseDetDataset):
    """A dataset whose instances carry an `outline`.

    Args:
        calibration: a calibration file for the images that have none of their own.
        stretched: the images are the calibrated frames at other proportions, and not crops.
        balance: in training, repeat the images of each class that is in less than this share of
            them, √(balance / its share) times, rounded up.
        unlabelled: the classes whose objects may be in the images without a label. Training does
            not take those for background.
        strict: stop on any unusable file. Without it such files are left out and listed in
            `findings.errors`, which is meant for inspecting data and not for training.
        **kwargs: as for MMDetection's `BaseDetDataset`.

    Attributes:
        findings: what was left out, once the data is loaded.
    """

    def __init__(
        self,
        *,
        calibration: str | None = None,
        stretched: bool = False,
        balance: float = 0,
        unlabelled: Sequence[str] = (),
        strict: bool = True,
        **kwargs: Any,
    ) -> None:
        self.calibration, self.stretched = calibration, stretched
        if not isinstance(balance, int | float) or not 0 <= balance <= 1:
            raise InputError(f'balance must be from 0 to 1, got {balance!r}')
        self.strict, self.balance = strict, balance
        self.findings = Findings()
        classes = (kwargs.get('metainfo') or {}).get('classes', ())
        if isinstance(classes, str):
            raise InputError(f'classes must be a list of names: write [{classes!r}]')
        if len(set(classes)) != len(classes):
            raise InputError(f'classes must not repeat a name, got {list(classes)}')
        if isinstance(unlabelled, str) or not set(unlabelled) <= set(classes or unlabelled):
            raise InputError(f'unlabelled must list some of {list(classes)}, got {unlabelled!r}')
        self.unlabelled = tuple(unlabelled)
        if classes:  # MMDetection's tools add tuples to it.
            kwargs['metainfo'] = dict(kwargs['metainfo'], classes=tuple(classes))
        super().__init__(**kwargs)
        first, *later = self.pipeline.transforms or [None]
        if mixing := {type(step).__name__ for step in later} & {'Mosaic', 'MixUp'}:
            raise InputError(
                f'{mixing.pop()} needs several images: set mosaic = True, and add any MixUp with '
                "after='CenteredAffine'"
            )
        if isinstance(first, LoadImageFromFile) and not self.test_mode:
            self.pipeline.transforms[1:] = first.use_cache(PixelCache(_SHARED.get()), later)

    def full_init(self) -> None:
        with collector_paused():
            super().full_init()

    def read_all(self, items: Sequence[T], read: Callable[[T, Findings], Record]) -> list[Record]:
        """One record for each item, with every problem found before the first iteration."""
        rank, ranks = get_dist_info() if _SHARED.get() else (0, 1)
        records, findings = [], Findings()
        for item in items[len(items) * rank // ranks : len(items) * (rank + 1) // ranks]:
            try:
                records.append(read(item, findings))
            except InputError as error:
                findings.errors.append(str(error))
                gc.collect(0)  # Earlier errors' tracebacks hold their whole files.
        shares = all_gather_object((records, findings)) if ranks > 1 else [(records, findings)]
        records = [record for share, _ in shares for record in share]
        for _, found in shares:
            self.findings.extend(found)
        self._report()
        self._check_units(records)
        if self.unlabelled:
            labels = frozenset(map(self.metainfo['classes'].index, self.unlabelled))
            records = [dict(record, unlabelled=labels) for record in records]
        if self.calibration:
            lens = read_lens(self.calibration)
            for record in records:
                if 'lens' not in record:
                    self.calibrate(record, lens, self.calibration)
        return records

    def calibrate(self, record: Record, lens: Lens, path: str | Path) -> None:
        """Give a record the lens of this calibration file, at the size of its image."""
        size = record['width'], record['height']
        with naming(record['img_path']):
            advice = ' If the whole frame was stretched, set stretched=True in the dataset.'
            record['lens'] = fit_lens(lens, size, advice, self.stretched)
        record['calibration'] = str(path)

    def _check_units(self, records: Sequence[Record]) -> None:
        corners = [max(instance['bbox']) for record in records for instance in record['instances']]
        if corners and max(corners) <= 1:
            raise InputError(
                f'{self.ann_file or self.data_root}: all its coordinates are from 0 to 1, but '
                "they must be pixels. Multiply them by each image's width and height."
            )

    def _report(self) -> None:
        errors, dropped = self.findings.errors, self.findings.dropped
        if errors and self.strict:
            more = len(errors) - MAX_ERRORS_SHOWN
            lines = errors[:MAX_ERRORS_SHOWN]
            if more > 0:
                lines.append(f'... and {more} more')
            raise InputError('\n'.join(lines))
        for heading, lines in (('unusable file(s)', errors), ('degenerate shape(s)', dropped)):
            if lines:
                text = '\n  '.join([f'Dropped {len(lines)} {heading}:', *lines])
                print_log(text, 'current', logging.WARNING)
        if self.findings.split:
            print_log(self.findings.split, 'current')
        for note, count in sorted(self.findings.notes.items()):
            print_log(f'{count} x {note}', 'current')

    def filter_data(self) -> list[Record]:
        """Apply `filter_cfg` (`filter_empty_gt`, `min_size`) to training data, as COCO's does."""
        rules = {} if self.test_mode else self.filter_cfg or {}
        kept = [
            record
            for record in self.data_list
            if min(record['width'], record['height']) >= rules.get('min_size', 0)
            and not (
                rules.get('filter_empty_gt') and all(i['ignore_flag'] for i in record['instances'])
            )
        ]
        if len(kept) < len(self.data_list):
            print_log(f'filter_cfg leaves out {len(self.data_list) - len(kept)} images', 'current')
        if not kept:
            reasons = self.findings.errors[:MAX_ERRORS_SHOWN]
            raise InputError('\n'.join([f'{self.ann_file or self.data_root}: no images', *reasons]))
        return kept if self.test_mode else _balanced(kept, self.balance)
