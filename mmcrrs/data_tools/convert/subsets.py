"""A dataset's own split, from the names of its folders or of its lists of images."""

import re
from collections.abc import Mapping
from pathlib import Path

from ...datasets.splits import split_name
from ...errors import InputError
from ...pairing import fold
from .source import Source

# What stands beside a split's name in `val2017`, `obj_train_data` or `test-dev`.
_FILLER = re.compile(
    r'(19|20)\d\d|(?<![a-z])(autosplit|data|dev|extra|images?|imgs?|labels?|obj|set)(?![a-z])'
)


def subset_split(name: str, given: Mapping[str, str]) -> str | None:
    """The split that a folder or a list stands for. `given` is the user's word, by folded name."""
    name = fold(name)
    return given.get(name) or split_name(name) or split_name(_FILLER.sub('', name).strip('_-. '))


def _unknown(name: str) -> InputError:
    return InputError(
        f'{name} is neither train, val nor test: say which, as in --split "{name}=train"'
    )


def _hold_out(splits: dict[str, set[Path]], source: Source) -> None:
    """An image in two splits is not trained on, unless that would leave nothing to train on."""
    for held, other in (('val', 'train'), ('test', 'val'), ('test', 'train')):
        shared = splits[held] & splits[other]
        loser = held if other == 'val' or shared == splits[other] else other
        splits[loser] -= shared
        source.remark(f'image in both {other} and {held}, taken out of {loser}', sorted(shared))


def listed_splits(
    subsets: Mapping[str, set[Path]], given: Mapping[str, str], source: Source
) -> dict[Path, str]:
    """Each image's split, from named lists. A list of no known split may only repeat others."""
    names = {name: subset_split(name, given) for name in subsets}
    splits: dict[str, set[Path]] = {'train': set(), 'val': set(), 'test': set()}
    for name, images in subsets.items():
        if names[name] or len(subsets) == 1:
            splits[names[name] or 'train'] |= images
    _hold_out(splits, source)
    found = {image: split for split, images in splits.items() for image in images}
    for name, images in subsets.items():
        if not images <= found.keys():
            raise _unknown(name)
    return found


def folder_splits(places: Mapping[Path, Path], given: Mapping[str, str]) -> dict[Path, str]:
    """Each image's split, from the folders in its place: its path within the dataset."""

    def own_split(place: Path) -> str | None:
        names = place.parent.parts or ('.',)
        said = [given[fold(name)] for name in names if fold(name) in given]
        return next(filter(None, [*said, *(subset_split(name, {}) for name in names)]), None)

    splits = {image: own_split(place) for image, place in places.items()}
    if {'train', 'val', None} <= set(splits.values()):
        raise _unknown(next(places[i].parent.name or '.' for i in splits if not splits[i]))
    return {image: split or 'train' for image, split in splits.items()}


def mark_splits(source: Source, splits: Mapping[Path, str]) -> None:
    """Record the split. Without validation images, only the test images are marked."""
    tests = [sample for sample in source.samples if splits[sample.image] == 'test']
    if not any(sample.objects for sample in tests):  # Benchmarks withhold these labels.
        source.remark('image of a test split with no labels, left out', (s.image for s in tests))
        source.samples = [sample for sample in source.samples if splits[sample.image] != 'test']
    has_val = any(splits[sample.image] == 'val' for sample in source.samples)
    for sample in source.samples:
        if has_val or splits[sample.image] == 'test':
            sample.extras['split'] = splits[sample.image]
