"""The one rule for deciding which file a name means.

Names are compared as Windows and macOS do it, and an exact spelling wins. Two paths mean one file
if the shorter is the end of the longer: `a.png` and `/home/x/cam1/a.png` both mean `cam1/a.png`,
and `cam2/a.png` does not. A name that could mean several files is an error.
"""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path, PureWindowsPath
from typing import Generic, TypeVar

from .errors import InputError, naming

T = TypeVar('T')
# What archivers and file servers leave beside the real files.
_CLUTTER = ('.', '__MACOSX', '@eaDir')


def fold(name: object) -> str:
    """A name whatever its case and however its accents are stored."""
    return unicodedata.normalize('NFC', str(name)).casefold()


def plain_name(name: str) -> str:
    """A class's name, whether it is spelt 'Traffic light' or 'traffic_light'."""
    return ' '.join(fold(name).replace('_', ' ').split())


def natural_key(name: str) -> str:
    """Sorts `frame_9` before `frame_10`."""
    return re.sub(r'\d+', lambda number: number[0].zfill(24), name)


def path_parts(text: str) -> tuple[str, ...]:
    """The names in a path that was written on any system."""
    return tuple(part.replace('\\', '/') for part in PureWindowsPath(text).parts)


def list_files(folder: str | Path, suffixes: tuple[str, ...]) -> list[Path]:
    """The sorted files in a folder with one of the suffixes, in any case; hidden ones aside."""
    with naming(folder):
        names = sorted(os.listdir(folder))
    return [Path(folder, n) for n in names if n.lower().endswith(suffixes) and n[0] != '.']


def walk_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """The sorted files with one of the suffixes in and below a folder; hidden ones aside."""

    def fail(error: OSError) -> None:
        raise InputError(f'{error.filename}: {error.strerror}')

    files, seen = [], set()
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:  # A link back to a folder already read.
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(_CLUTTER))
        files += [Path(parent, n) for n in names if n.lower().endswith(suffixes) and n[0] != '.']
    return sorted(files)


class Finder:
    """Finds files by paths that were right on a file system that ignores case."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, str]] = {}

    def _listing(self, folder: Path) -> dict[str, str]:
        if folder not in self._listings:
            with naming(folder):
                names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
            self._listings[folder] = {fold(name): name for name in names}
        return self._listings[folder]

    def find(self, folder: Path, *parts: str) -> Path | None:
        """The file or folder at this path below `folder`."""
        for part in parts:
            if os.path.exists(folder / part):
                folder /= part
            elif name := self._listing(folder).get(fold(part)):
                folder /= name
            else:
                return None
        return folder


def _backwards(path: object) -> list[str]:
    """A path's names from the last to the first, as far back as a `..`."""
    names = [name for name in reversed(str(path).replace('\\', '/').split('/')) if name != '.']
    return [name for name in names[: names.index('..') if '..' in names else None] if name]


class PathIndex(Generic[T]):
    """Items by their paths, to be found by the paths that another file gives for them."""

    def __init__(self, entries: Iterable[tuple[object, T]]) -> None:
        self._whole: dict[tuple[str, ...], list[tuple[object, T]]] = defaultdict(list)
        self._ends: dict[tuple[str, ...], list[tuple[object, T]]] = defaultdict(list)
        for entry in entries:
            key = tuple(_backwards(fold(entry[0])))
            self._whole[key].append(entry)
            for length in range(1, len(key)):
                self._ends[key[:length]].append(entry)

    def _candidates(self, path: object) -> list[tuple[object, T]]:
        """The equal paths, else those that end with this one, else the longest of its own ends."""
        key = tuple(_backwards(fold(path)))
        own_ends = (self._whole.get(key[:length]) for length in range(len(key) - 1, 0, -1))
        return self._whole.get(key) or self._ends.get(key) or next(filter(None, own_ends), [])

    def find(self, path: object) -> T | None:
        """The item that a path means, if there is one."""
        found, spelling = self._candidates(path), _backwards(path)
        if len(found) > 1:
            found = [
                entry
                for entry in found
                if all(a == b for a, b in zip(_backwards(entry[0]), spelling, strict=False))
            ] or found
        if len(found) > 1:
            raise InputError(
                f'{path} could be any of {len(found)} files, such as {found[0][0]} and '
                f'{found[1][0]}: give its folder with its name'
            )
        return found[0][1] if found else None


def by_stem(paths: Iterable[Path], folder: Path, errors: list[str]) -> dict[str, Path]:
    """Files by their folded path below `folder`, less the suffix. A clash goes to `errors`."""
    files: dict[str, Path] = {}
    for path in paths:
        key = fold(path.relative_to(folder).with_suffix('').as_posix())
        if files.setdefault(key, path) != path:
            errors.append(f'{path}: {files[key].name} has the same name')
    return files


def pair_stems(
    images: Collection[str],
    labels: Collection[str],
    image_tag: re.Pattern[str],
    label_tag: re.Pattern[str],
) -> dict[str, str]:
    """Each label's image, by `by_stem`'s keys: the same key, or the same without a closing tag."""
    untagged = defaultdict(list)
    for image in images:
        untagged[image_tag.sub('', image)].append(image)
    owners: dict[str, str] = {}
    for label in labels:
        stem = label_tag.sub('', label)
        found = [key for key in (label, stem) if key in images][:1] or untagged.get(stem, [])
        if len(found) > 1:
            raise InputError(f'{label} could label {found[0]} or {found[1]}: rename one')
        if found and owners.setdefault(found[0], label) != label:
            raise InputError(f'both {owners[found[0]]} and {label} label {found[0]}: remove one')
    return {label: image for image, label in owners.items()}
