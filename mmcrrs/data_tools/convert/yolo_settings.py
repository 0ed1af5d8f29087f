"""What describes a YOLO dataset: `data.yaml`, Darknet's `obj.data`, or only a list of classes."""

from pathlib import Path

import yaml

from ...errors import InputError, naming, require_count
from ...pairing import fold, list_files, walk_files
from ...pixels import IMAGE_SUFFIXES
from .source import Json, read_text
from .subsets import subset_split

MAX_YAML_BYTES = 1 << 20
MAX_CLASSES = 100_000
NAME_SUFFIXES = ('.names', '.labels')
_NOTHING: tuple[object, ...] = ('', 'null', 'None', '~', [])


def is_class_list(path: Path) -> bool:
    return fold(path.name) == 'classes.txt' or path.suffix.lower() in NAME_SUFFIXES


def find_settings(path: Path) -> Path | None:
    """The file that describes the dataset at `path`, if it has one."""
    if path.is_file():
        return None if is_class_list(path) else path
    files = list_files(path, ('.yaml', '.yml')) or list_files(path, ('.data',))
    files = [file for file in files if fold(file.stem) == 'data'] or files
    if len(files) > 1:
        raise InputError(f'{path}: it has {files[0].name} and {files[1].name}; give one as SOURCE')
    return files[0] if files else None


def _read_darknet(text: str) -> Json:
    pairs = (line.split('#')[0].partition('=') for line in text.splitlines())
    values = {key.strip(): value.strip() for key, _, value in pairs}
    keys = {'classes': 'nc', 'names': 'names', 'train': 'train', 'valid': 'valid', 'test': 'test'}
    return {ours: values[theirs] for theirs, ours in keys.items() if theirs in values}


def read_settings(path: Path) -> Json:
    """The keys that have a value."""
    text = read_text(path, MAX_YAML_BYTES)
    try:
        # This loader leaves every value as text. The others turn a class `no` into False.
        darknet = path.suffix.lower() == '.data'
        settings = _read_darknet(text) if darknet else yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise InputError(f'not valid YAML: {error}') from error
    if not isinstance(settings, dict):
        raise InputError('expected keys such as names, train and val')
    settings = {key: value for key, value in settings.items() if value not in _NOTHING}
    if 'kpt_shape' in settings:
        raise InputError('it has kpt_shape, so its rows are pose keypoints and not outlines')
    return settings


def implied_settings(folder: Path) -> Json:
    """For a folder with no such file: lists such as `train.txt`, unless they label an image."""
    images = {fold(path.stem) for path in list_files(folder, IMAGE_SUFFIXES)}
    lists = [path for path in list_files(folder, ('.txt',)) if fold(path.stem) not in images]
    return {path.stem: path.name for path in lists if subset_split(path.stem, {})}


def read_class_list(path: Path) -> list[str]:
    """One name a line."""
    with naming(path):
        names = [line.strip() for line in read_text(path).rstrip().splitlines()]
        if '' in names:
            raise InputError(
                f'line {names.index("") + 1} is empty, so the numbers of the classes after it are '
                'unclear: remove it, or name a class there'
            )
    return names


def _listed_names(root: Path) -> list[str]:
    """labelImg saves a list in each folder of labels, and the later ones may be longer."""
    paths = filter(is_class_list, walk_files(root, ('classes.txt', *NAME_SUFFIXES)))
    lists = {path: read_class_list(path) for path in paths}
    longest = max(lists, key=lambda path: len(lists[path]), default=root)
    for path, names in lists.items():
        if names != lists[longest][: len(names)]:
            raise InputError(
                f'{path} and {longest} name different classes: give names in a data.yaml'
            )
    return lists.get(longest, [])


def _unnamed(count: object) -> list[str]:
    if count is None:
        raise InputError('found no names or nc in a data.yaml, and no classes.txt or obj.names')
    number = int(count) if isinstance(count, str) and count.isdecimal() else 0
    require_count('nc', number, 1, MAX_CLASSES)
    return [f'class_{index}' for index in range(number)]


def class_names(settings: Json, root: Path, needed: bool = True) -> dict[int, str]:
    """By number: from `names`, else from a list of classes in the dataset, else from `nc`."""
    names = settings.get('names') or _listed_names(root)
    names = names or (_unnamed(settings.get('nc')) if needed else [])
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not isinstance(names, dict) or not all(
        number.isdecimal() and isinstance(name, str) and name for number, name in names.items()
    ):
        raise InputError('names must be a list of class names, or a map from numbers to names')
    return dict(sorted((int(number), name) for number, name in names.items()))
