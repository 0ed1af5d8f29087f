"""Which annotated image each image of a predictions file is."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..datasets.coco_file import stated_size
from ..errors import InputError
from ..likeness import file_digest
from ..pairing import PathIndex, fold, path_parts

Json = dict[str, Any]


def _same_content(image: Json, record: Json) -> bool | None:
    """None where the file gives no digest, or the annotated image is not on disk."""
    if 'digest' not in image or not os.path.isfile(record['img_path']):
        return None
    return image['digest'] == file_digest(record['img_path'])


def _in_sibling_folder(name: str, record: Json) -> bool:
    """Whether a name such as `cam1/a.png` is another file, next to a record's `cam2/a.png`."""
    other = Path(record['img_path']).absolute().parent.parent.joinpath(*path_parts(name)[-2:])
    both = other.is_file() and os.path.isfile(record['img_path'])
    return both and file_digest(other) != file_digest(record['img_path'])


class _Records:
    """Annotated images by their place on disk and, failing that, by the annotations' names."""

    def __init__(self, records: Sequence[Json]) -> None:
        self.records = records
        self.on_disk = PathIndex((os.path.abspath(r['img_path']), i) for i, r in enumerate(records))
        self.stated = PathIndex(
            (r.get('file_name', r['img_path']), i) for i, r in enumerate(records)
        )
        self.namesakes: dict[str, list[int]] = {}
        for index, record in enumerate(records):
            self.namesakes.setdefault(fold(Path(record['img_path']).name), []).append(index)

    def named(self, image: Json) -> list[int]:
        return self.namesakes.get(fold(path_parts(image['file_name'])[-1]), [])

    def find(self, image: Json, folder: str) -> tuple[int, bool] | None:
        """An image's record, and whether more than the end of a path says so."""
        name = f'{folder}/{image["file_name"]}' if folder else image['file_name']
        verdicts = {index: _same_content(image, self.records[index]) for index in self.named(image)}
        same = [index for index, verdict in verdicts.items() if verdict]
        if len(same) == 1:
            return same[0], True
        if (index := self.on_disk.find(name)) is not None:
            return None if verdicts.get(index) is False else (index, True)
        index = self.stated.find(name)
        if index is None or verdicts.get(index) is False:
            return None
        return None if _in_sibling_folder(name, self.records[index]) else (index, False)


def pair_images(
    images: Mapping[Any, Json], records: Sequence[Json], folder: str = '', by_name: bool = False
) -> dict[int, Any]:
    """For each record that a predictions file lists, its id there.

    Args:
        images: the file's image records, by id.
        records: the dataset's.
        folder: the name of the folder that the file's images were in, if it says.
        by_name: compare nothing but the last part of each path.
    """
    known, claims = _Records(records), dict[int, list[tuple[bool, Any]]]()
    for key, image in images.items():
        if by_name:
            index = known.on_disk.find(path_parts(image['file_name'])[-1])
            found = None if index is None else (index, True)
        else:
            found = known.find(image, folder)
        if found:
            claims.setdefault(found[0], []).append((found[1], key))
    ids = {index: _one_claim(own, images, records[index]) for index, own in claims.items()}
    paired = set(ids.values())
    for image in (image for key, image in images.items() if key not in paired):
        # One of several namesakes may rightly be missing, as with `--only-listed`.
        if (named := known.named(image)) and ids.keys().isdisjoint(named):
            raise InputError(
                f'its image {Path(folder, image["file_name"])} has the name of the annotated '
                f'{records[named[0]]["img_path"]}, but another folder or content. If it does show '
                'that image, pass --by-name.'
            )
    return ids


def _one_claim(claims: list[tuple[bool, Any]], images: Mapping[Any, Json], record: Json) -> Any:
    key, *others = [key for sure, key in claims if sure] or [key for _, key in claims]
    if others:
        raise InputError(
            f'it lists the image {record["img_path"]} twice, as {images[key]["file_name"]} and '
            f'{images[others[0]]["file_name"]}'
        )
    image, size = images[key], (record['width'], record['height'])
    if stated_size(dict(width=size[0], height=size[1]) | image) != size:
        raise InputError(
            f'{image["file_name"]} is {image.get("width")}x{image.get("height")} here, but '
            f'{size[0]}x{size[1]} in the annotations'
        )
    return key
