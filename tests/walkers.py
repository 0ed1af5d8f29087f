"""Synthetic objects on known paths, for the tests of tracking and counting."""

import csv
import json

import numpy as np
import shapely

from mmcrrs.detections import Detections
from mmcrrs.inference.results import Frame, Result

CLASSES = ('person', 'car', 'truck')
SIZE = (640, 480)


def body(x, y, width=20, height=60):
    """An upright box that stands at this point."""
    return np.array([(-0.5, -1), (0.5, -1), (0.5, 0), (-0.5, 0)]) * (width, height) + (x, y)


def leaning(x, y):
    """A person who stands at this point under a ceiling camera, and so points outwards."""
    foot = complex(x, y)
    outwards = foot - complex(*SIZE) / 2
    corners = foot + np.array([-10j, 60 - 10j, 60 + 10j, 10j]) * outwards / abs(outwards)
    return np.c_[corners.real, corners.imag]


def found(polygons, scores=0.9, labels=0, ids=None):
    count = len(polygons)
    return Detections(
        np.reshape(polygons, (count, 4, 2)).astype(float),
        np.broadcast_to(scores, count).astype(float),
        np.broadcast_to(labels, count).astype(int),
        track_ids=None if ids is None else np.array(ids, int),
        classes=CLASSES,
    )


def results(frames, fps=10, **known):
    """Each frame is `Detections`, or a list of polygons."""
    for index, own in enumerate(frames):
        own = own if isinstance(own, Detections) else found(own)
        yield Result(Frame(None, SIZE, index / fps, index, **known), own)


def labelme(path, *shapes, size=SIZE):
    """Each shape is a name, a type and points."""
    shapes = [dict(label=n, shape_type=kind, points=points) for n, kind, points in shapes]
    path.write_text(json.dumps(dict(shapes=shapes, imageWidth=size[0], imageHeight=size[1])))
    return path


def coco(frames, fps=10):
    """As another detector might write them, with ids of its own."""
    images, annotations = [], []
    for result in results(frames, fps):
        index, own = result.frame.index, result.detections
        name, size = f'f{index}', dict(width=SIZE[0], height=SIZE[1])
        images.append(dict(id=name, file_name=f'{name}.jpg', frame_id=index, **size))
        images[-1]['time'] = result.frame.time
        for ring, score, label in zip(own.polygons, own.scores, own.labels.tolist(), strict=True):
            entry = dict(id=len(annotations) + 1, image_id=name, category_id=10 * label + 5)
            annotations.append(dict(entry, score=score, segmentation=[ring.ravel().tolist()]))
    categories = [dict(id=10 * label + 5, name=name) for label, name in enumerate(CLASSES)]
    return dict(images=images, annotations=annotations, categories=categories)


def rows(path):
    with open(path, newline='', encoding='utf-8') as file:
        return list(csv.DictReader(file))


def blob(x, y):
    """What `blobs.paint` takes for a person who stands here."""
    return shapely.Polygon(body(x, y, 12, 30)), 0
