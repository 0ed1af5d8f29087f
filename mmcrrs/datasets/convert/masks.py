"""Instance masks: for each image a PNG file in which every object has its own id or colour."""

import re
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ...errors import InputError, naming
from ...files import read_json
from ...pairing import Finder, fold, walk_files
from ...pixels import IMAGE_SUFFIXES, image_size
from .encoding import encode_ids
from .source import BACKGROUND, Sample, Source

Classes = list[tuple[range, str]]

DEFAULT_CLASS = 'object'
# A colour's id is this plus 0xRRGGBB, above every 16-bit id.
COLOURS = 1 << 24


def _colour_ids(rgb: np.ndarray) -> np.ndarray:
    """Ids of colours (..., 3). A grey is its level, so a grey mask can be saved as RGB."""
    red, green, blue = np.moveaxis(rgb.astype(np.int32), -1, 0)
    return np.where((red == green) & (red == blue), red, COLOURS | red << 16 | green << 8 | blue)


def _id_text(value: int) -> str:
    return f'#{value - COLOURS:06x}' if value >= COLOURS else str(value)


def _has_shuffled_palette(image: Image.Image) -> bool:
    """Whether black is drawn but is not entry 0, as after a PNG optimiser."""
    palette = np.reshape(image.getpalette() or [], (-1, 3))
    used = np.flatnonzero(image.histogram()[: len(palette)])
    return bool(palette[0].any() and (palette[used] == 0).all(1).any())


def read_ids(path: Path) -> np.ndarray:
    """A mask's ids (H, W), after EXIF rotation. 0, black and transparent are background."""
    with Image.open(path) as file:
        if file.format != 'PNG':
            raise InputError(f'a mask must be a PNG file, and this is {file.format}')
        if file.mode in ('RGB', 'RGBA') and ';16' in str(file.tile):
            raise InputError('a 16-bit mask must have one channel')  # Pillow keeps only 8 bits.
        try:
            image = ImageOps.exif_transpose(file)
        except SyntaxError as error:  # Pillow's name for a broken PNG.
            raise InputError(f'the file is damaged: {error}') from error
    if len(image.getbands()) == 1 and not (image.mode == 'P' and _has_shuffled_palette(image)):
        return np.asarray(image.convert('L') if image.mode == '1' else image)
    pixels = np.asarray(image.convert('RGBA'))
    return _colour_ids(pixels[..., :3]) * (pixels[..., 3] > 0)


def _id_range(key: str) -> range:
    if re.fullmatch('#[0-9a-fA-F]{6}', key):
        value = int(_colour_ids(np.frombuffer(bytes.fromhex(key[1:]), np.uint8)))
        return range(value, value + 1)
    if match := re.fullmatch(r'(\d+)(?:\s*-\s*(\d+))?', key):
        return range(int(match[1]), int(match[2] or match[1]) + 1)
    raise InputError(f'a key must be an id, a range such as "1-99" or "#rrggbb", got {key!r}')


def _read_classes(path: Path | None) -> Classes:
    """The narrowest range comes first, so that one id can be an exception to a range."""
    if path is None:
        return []
    content = read_json(path)
    with naming(path):
        if not isinstance(content, dict) or not all(
            isinstance(name, str) and name for name in content.values()
        ):
            raise InputError('expected a map from ids to class names, such as {"1": "car"}')
        classes = [(_id_range(key.strip()), name) for key, name in content.items()]
        return sorted(classes, key=lambda pair: len(pair[0]))


def _class_of(value: int, classes: Classes) -> str:
    name = next((name for ids, name in classes if value in ids), None)
    if classes and name is None:
        raise InputError(
            f'{_id_text(value)} has no class: give it one, or "{BACKGROUND}", in classes.json or '
            "in a JSON file with the mask's name"
        )
    return name or DEFAULT_CLASS


def _by_name(folder: Path, suffixes: tuple[str, ...], source: Source) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in walk_files(folder, suffixes):
        key = fold(path.relative_to(folder).with_suffix(''))
        if files.setdefault(key, path) != path:
            source.errors.append(f'{path}: {files[key].name} has the same name')
    return files


def read_masks(folder: Path) -> Source:
    """`images/` and `masks/` with the same names in them, and optionally `classes.json`."""
    source, finder = Source(), Finder()
    image_folder, mask_folder = finder.find(folder, 'images'), finder.find(folder, 'masks')
    if not image_folder or not mask_folder:
        raise InputError(f'{folder}: expected the folders images and masks in it')
    images = _by_name(image_folder, IMAGE_SUFFIXES, source)
    masks = _by_name(mask_folder, IMAGE_SUFFIXES, source)
    sidecars = _by_name(mask_folder, ('.json',), source)
    shared = _read_classes(finder.find(folder, 'classes.json'))
    source.remark('image without a mask, left out', (images[k] for k in images if k not in masks))
    source.remark('mask without an image, left out', (masks[k] for k in masks if k not in images))

    def read(key: str) -> Sample:
        path, size, own = masks[key], image_size(images[key]), image_size(masks[key])
        classes = _read_classes(sidecars.get(key)) + shared
        with naming(path):
            if own != size:
                raise InputError(f'it is {own[0]}x{own[1]}, but its image is {size[0]}x{size[1]}')
            found = dict(encode_ids(read_ids(path)))
            if found and sidecars and not classes:
                raise InputError(f'other masks have a JSON file of classes, but not {path.name}')
            objects = [(_class_of(value, classes), fields) for value, fields in found.items()]
        if 255 in found and not classes:
            source.remark('mask with the id 255, all of which was read as one object', [path])
        background = [path for name, _ in objects if name == BACKGROUND]
        source.remark(f'id marked as {BACKGROUND}, left out', background)
        return Sample(images[key], size, [o for o in objects if o[0] != BACKGROUND], origin=path)

    source.read_all([key for key in masks if key in images], read)
    return source
