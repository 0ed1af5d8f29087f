"""WoodScape's `box_2d_annotations`: a text file of `name,index,x1,y1,x2,y2` for each image."""

from pathlib import Path

import numpy as np

from ...datasets.boxes import Box
from ...datasets.woodscape import camera_name, find_frames
from ...errors import InputError, naming
from ...files import check_object_count
from ...geometry.outlines import as_outlines
from ...pixels import image_size
from .source import Options, Sample, Source, encode_objects, read_text

FOLDER = 'box_2d_annotations'


def _row(row: str) -> tuple[str, Box]:
    name, *values = (word.strip() for word in row.split(','))
    if not name or len(values) != 5:
        raise InputError('expected name,index,x1,y1,x2,y2')
    return name, Box.around(np.array([float(value) for value in values[1:]]).reshape(2, 2))


def read_woodscape_boxes(folder: Path, options: Options) -> Source:
    """The files' own classes, with each image's camera and calibration file."""
    source, frames = Source(), find_frames(folder, FOLDER, '.txt')

    def read(key: str) -> Sample:
        with naming(path := frames.annotations[key]):
            if key not in frames.images:
                raise InputError(f'in {folder}/rgb_images, its image {path.stem}.png is missing')
            size, objects, boxes = image_size(frames.images[key]), [], []
            for number, row in enumerate(read_text(path).splitlines(), 1):
                if row.strip():
                    with naming(f'line {number}'):
                        name, box = _row(row)
                    objects.append((name, f'{path}: line {number} ({name})'))
                    boxes.append(box)
            check_object_count(len(boxes))
        outlines = as_outlines([box.outline for box in boxes])
        encoded = encode_objects(outlines, objects, size, source, None if options.boxes else boxes)
        extras = dict(camera=camera_name(key), calibration=frames.calibrations.get(key))
        return Sample(
            frames.images[key], size, encoded, {k: v for k, v in extras.items() if v}, path
        )

    source.read_all(list(frames.annotations), read)
    unlabelled = sorted(frames.images[key] for key in frames.images.keys() - frames.annotations)
    source.remark('image without a label file, left out', unlabelled)
    return source
