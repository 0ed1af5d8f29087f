"""Predictions as LabelMe or YOLO files, for a person to correct."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml

from ...errors import InputError, naming
from ...files import write_text
from ...geometry.simplifying import simple_ring
from ...prelabels import FLAG, LEDGER
from ..results import Result
from .label_folder import LabelFolder
from .output import Output

LABELME_VERSION = '5.5.0'
_YOLO_HEAD = f"""# Model-labelled: {LEDGER} lists the files that a model wrote.
train: images/train
val: []  # To train, move corrected files to images/val and labels/val, and write images/val here.
"""


def _objects(result: Result, least: float) -> Iterator[tuple[str, float, np.ndarray]]:
    """The class, the score and the simplified ring of each confident detection."""
    found = result.detections[result.detections.scores >= least]
    for polygon, score, label in zip(found.polygons, found.scores, found.labels, strict=True):
        if (ring := simple_ring(polygon, result.frame.size)) is not None:
            yield found.classes[label], float(score), ring


class LabelMeWriter:
    """`labelme/`: each image, with a JSON file beside it."""

    def __init__(self, output: Output) -> None:
        self._output, root = output, output.folder / 'labelme'
        self._folder = LabelFolder(root, root, root, '.json', output.model)

    def write(self, result: Result) -> None:
        model, (width, height) = self._output.model, result.frame.size
        shapes = [
            dict(
                label=name,
                points=ring.round(2).tolist(),
                group_id=None,
                description=f'model-labelled, score {score:.2f}',
                shape_type='polygon',
                flags={},
                labelled_by=model,
            )
            for name, score, ring in _objects(result, self._output.shown_score)
        ]
        head = dict(version=LABELME_VERSION, flags={FLAG: True}, shapes=shapes)
        image = dict(imageData=None, imageHeight=height, imageWidth=width)
        self._folder.add(result.frame, lambda name: json.dumps(dict(head, imagePath=name, **image)))

    def close(self, complete: bool) -> None:
        self._folder.close()


def _class_numbers(path: Path, classes: tuple[str, ...]) -> dict[str, int]:
    """By `data.yaml`. One that is there stays, since corrected files go by its numbers."""
    if not path.exists():
        write_text(path, _YOLO_HEAD + yaml.safe_dump(dict(names=dict(enumerate(classes)))))
    with naming(path):
        try:  # This loader leaves every value as text.
            settings = yaml.load(path.read_bytes(), yaml.BaseLoader)
        except yaml.YAMLError as error:
            raise InputError(f'not valid YAML: {error}') from error
        names = settings.get('names') if isinstance(settings, dict) else None
        names = dict(enumerate(names)) if isinstance(names, list) else names
        pairs = names.items() if isinstance(names, dict) else ()
        numbers = {str(name): int(number) for number, name in pairs}
        if missing := [name for name in classes if name not in numbers]:
            raise InputError(f'its names lack {missing}: add them at the end, or write elsewhere')
    return numbers


class YoloWriter:
    """`yolo/`: `data.yaml`, `images/train/` and `labels/train/`."""

    def __init__(self, output: Output) -> None:
        self._output, root = output, output.folder / 'yolo'
        images, labels = (root / name / 'train' for name in ('images', 'labels'))
        self._folder = LabelFolder(root, images, labels, '.txt', output.model)
        self._numbers = _class_numbers(root / 'data.yaml', output.classes)

    def write(self, result: Result) -> None:
        rows = []
        for name, _, ring in _objects(result, self._output.shown_score):
            shares = (f'{share:.6f}' for share in (ring / result.frame.size).ravel())
            rows.append(f'{self._numbers[name]} {" ".join(shares)}\n')
        self._folder.add(result.frame, lambda _: ''.join(rows))

    def close(self, complete: bool) -> None:
        self._folder.close()
