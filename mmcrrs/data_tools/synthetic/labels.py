"""Describe a scene as WoodScape's annotation and calibration files do."""

from dataclasses import asdict
from typing import Any

import numpy as np
import shapely

from ...cameras.calibration import woodscape_intrinsic
from ...cameras.pose import Pose
from .camera import LENS, Camera
from .scene import Figure, Scene

# Both in pixels of `LENS`. No annotator would outline a smaller sliver.
_MIN_PIECE_AREA = 16.0
_TOLERANCE = 0.2
_OCCLUSION_STATES = ((0.25, '0-25'), (0.5, '26-50'), (0.75, '51-75'), (1.0, '76-99'))


def annotation_record(scene: Scene, width: int, height: int) -> dict[str, Any]:
    """The polygons of a scene, in continuous pixel coordinates.

    A figure is labelled by what is visible of it, one ring for each piece. The backdrop's polygons
    lie whole beneath one another, in `z_order`.
    """
    shapes: list[tuple[shapely.Geometry, dict[str, Any]]] = [
        (shapely.make_valid(shapely.polygons(ring)) & scene.view, {'tags': [patch.tag]})
        for patch in scene.backdrop
        if patch.tag
        for ring in patch.rings
    ]
    shapes += [(figure.visible, _properties(figure)) for figure in scene.figures]
    scale = np.array([width / LENS.width, height / LENS.height])
    polygons = [
        {**properties, 'z_order': z_order, 'segmentation': (ring * scale).round(2).tolist()}
        for z_order, (shape, properties) in enumerate(shapes)
        for ring in _rings(shape)
    ]
    return {
        'image_width': width,
        'image_height': height,
        'image_channels': 3,
        'annotation': [{'id': str(number), **entry} for number, entry in enumerate(polygons, 1)],
    }


def calibration_record(camera: Camera, width: int, height: int) -> dict[str, Any]:
    """The lens at this size, and the pose in a frame with x forward, y left and z up."""
    to_vehicle = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])
    return {
        'name': camera.name,
        'extrinsic': asdict(Pose.from_axes(to_vehicle @ camera.axes, to_vehicle @ camera.position)),
        'intrinsic': woodscape_intrinsic(LENS.resized(width, height)),
    }


def _properties(figure: Figure) -> dict[str, Any]:
    if figure.tag == 'pole':
        return {'tags': [figure.tag]}
    percent = next(name for limit, name in _OCCLUSION_STATES if figure.occlusion <= limit)
    return {
        'tags': [figure.tag],
        'group_id': f'group-{figure.group}',
        'states': {'occlusion': {'id': f'occluded-{percent}', 'text': f'{percent}% occluded'}},
    }


def _rings(shape: shapely.Geometry) -> list[np.ndarray]:
    return [
        shapely.get_coordinates(piece.simplify(_TOLERANCE).exterior)[:-1]
        for piece in shapely.get_parts(shape)
        if piece.area >= _MIN_PIECE_AREA
    ]
