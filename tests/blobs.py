"""A stand-in network that outlines patches of pure colour exactly, as the oracle for views."""

from unittest import mock

import cv2
import numpy as np
import shapely

from mmcrrs import PolygonInferencer
from mmcrrs.cameras.lookup import Camera
from mmcrrs.detections import Detections
from mmcrrs.inference.model import Model
from mmcrrs.inference.predictor import Predictor
from mmcrrs.inference.settings import Settings

CLASSES = ['person', 'car', 'traffic light']  # Blue, green and red.
SETTINGS = Settings(
    classes=CLASSES,
    palette=None,
    input_size=(160, 160),
    keep_ratio=True,
    interpolation='bilinear',
    pad_size=None,
    pad_to_square=False,
    pad_divisor=32,
    pad_colour=(114,) * 3,
    score_thr=0.01,
    nms_pre=1000,
    iou_threshold=0.65,
    class_agnostic=False,
    max_per_img=1000,
    views='auto',
)


class BlobNetwork:
    """Finds the blobs of at least 30 px², in the pictures whose shape it `sees`."""

    def __init__(self, sees=lambda shape: True):
        self.sees, self.batches = sees, []

    def _blobs(self, image):
        for label in range(3):
            mask = (image[..., label] > 180) & (image.sum(2) < 400)
            for points in cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, 1)[0]:
                if cv2.contourArea(points) >= 30:
                    edge = shapely.multipoints(points[:, 0] + 0.5).convex_hull.buffer(0.5).exterior
                    ring = edge.interpolate(np.arange(48) / 48, normalized=True)
                    yield shapely.get_coordinates(ring), label

    def candidates(self, pictures, least):
        self.batches.append(len(pictures))
        batch = []
        for image in pictures:
            blobs = list(self._blobs(image)) if self.sees(image.shape) else []
            rings = np.reshape([ring for ring, _ in blobs], (-1, 48, 2)).astype(np.float32)
            labels = np.array([label for _, label in blobs], int)
            batch.append(
                Detections(rings, np.full(len(rings), 0.9, np.float32), labels, rings.mean(1))
            )
        return batch


def model(network=None):
    return Model(network or BlobNetwork(), SETTINGS)


def inferencer(network=None, **options):
    with mock.patch('mmcrrs.inference.inferencer.load_model', return_value=model(network)):
        return PolygonInferencer('blobs', **options)


def paint(size, shapes, radius=None, centre=None):
    """A grey frame with (shape, label) pairs on it, and black outside a circle."""
    image = np.full((size[1], size[0], 3), 90, np.uint8)
    y, x = np.indices(image.shape[:2]) + 0.5
    for shape, label in shapes:
        image[shapely.contains_xy(shape, x, y)] = 255 * np.eye(3)[label]
    if radius:
        image[np.hypot(x - centre[0], y - centre[1]) > radius] = 4
    return image


def find(image, mode, camera=Camera(), network=None):  # noqa: B008
    predictor = Predictor(model(network), views=mode, calibration=camera.lens, pose=camera.pose)
    return predictor(image).detections
