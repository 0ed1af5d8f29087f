"""One list from several cameras, against worked values and the synthetic scenes' truth."""

from collections import Counter

import blobs
import numpy as np
import pytest
import shapely

from benchmarks.rigs import tally
from mmcrrs import Detections, Result, Rig
from mmcrrs.cameras.lens import WOODSCAPE_FRONT as LENS
from mmcrrs.cameras.lookup import Camera
from mmcrrs.cameras.pose import Pose, looking
from mmcrrs.data_tools.synthetic.camera import HEADINGS, lit_area
from mmcrrs.data_tools.synthetic.labels import calibration_record
from mmcrrs.data_tools.synthetic.rigs import surround_scene
from mmcrrs.geometry import outlines_to_rings
from mmcrrs.inference.results import Frame
from mmcrrs.inference.stages import Ground
from mmcrrs.rig.fusing import fuse

FRONT = Pose.from_axes(looking(0, 0.4), (3.75, 0, 0.68))
RIGHT = Pose.from_axes(looking(-np.pi / 2, 0.8), (1.94, -0.96, 0.96))


def result(pose, rings, labels):
    rings = np.array(rings, np.float32) if len(rings) else np.zeros((0, 4, 2), np.float32)
    found = Detections(
        rings, np.full(len(rings), 0.8), np.array(labels, int), classes=blobs.CLASSES
    )
    frame = Frame(None, (1280, 966), camera=Camera(LENS, pose), region=lit_area())
    return Ground(blobs.CLASSES)(Result(frame, found))


def sees(pose, *objects):
    """Cards that face the camera, from (label, x, y, bottom)."""
    rings = []
    for label, x, y, bottom in objects:
        across = np.cross([x - pose.translation[0], y - pose.translation[1], 0], [0, 0, 1])
        across *= (0.25, 0.9, 0.2)[label] / np.linalg.norm(across)
        corners = [(-1, 0), (0, 0), (1, 0), (1, 1.5), (-1, 1.5)]
        points = np.array([(x, y, bottom + z) + side * across for side, z in corners])
        rings.append(LENS.project((points - pose.translation) @ pose.axes))
    return result(pose, rings, [own[0] for own in objects])


def test_a_far_car_that_two_cameras_put_11_m_apart_is_one_and_nearer_the_surer():
    left = Pose.from_axes(looking(np.pi / 2, 0.8), (1.94, 0.96, 0.96))
    results = sees(FRONT, (1, 30.1, 0.6, 0)), sees(left, (1, 18.8, -0.1, 0))
    objects = fuse(results, 0.3)
    assert objects.seen_by.tolist() == [[0, 0]] and objects.contacts[0, 0] == pytest.approx(
        18.8, abs=2
    )
    assert objects.uncertainties[0, 0] < results[0].detections.uncertainties[0, 0] / 2


def test_near_objects_are_joined_across_0_4_m_and_kept_apart_from_others():
    front = sees(FRONT, (1, 4.93, -2.28, 0), (0, 7, -3, 0), (0, 8.3, -2, 0))
    right = sees(RIGHT, (0, 7.1, -3.1, 0), (1, 4.55, -2.25, 0), (1, 8.3, -2, 0))
    pairs = sorted(fuse([front, None, right], 0.3).seen_by[:, [0, 2]].tolist())
    assert pairs == [[-1, 2], [0, 1], [1, 0], [2, -1]]


def test_what_has_no_contact_is_joined_by_its_lines_of_sight():
    lights = (2, 8, -4, 2.5), (2, 7, -7, 2.5)
    objects = fuse([sees(FRONT, *lights), sees(RIGHT, *lights[::-1])], 0.3)
    assert sorted(objects.seen_by.tolist()) == [[0, 1], [1, 0]]
    assert np.isnan(objects.contacts).all() and np.isnan(objects.uncertainties).all()


def test_an_empty_scene_has_an_empty_list():
    assert fuse([sees(FRONT), sees(RIGHT)], 0.3).seen_by.shape == (0, 2)


def test_true_outlines_of_surround_scenes_give_each_object_once_and_in_its_ellipse():
    rig, counts = Rig(blobs.model(), dict.fromkeys(HEADINGS, LENS)), Counter()
    for number in range(12):
        results = {}
        for column, name in enumerate(HEADINGS):
            scene = surround_scene(3, 4 * number + column)
            figures = [own for own in scene.figures if own.occlusion < 0.5]
            shapes = [max(shapely.get_parts(own.visible), key=shapely.area) for own in figures]
            rings = (
                outlines_to_rings(shapely.polygons(shapely.get_exterior_ring(shapes)))
                if shapes
                else []
            )
            pose = Pose(**calibration_record(scene.camera, 1280, 966)['extrinsic'])
            results[name] = result(pose, rings, [own.tag != 'person' for own in figures])
        moment = rig.join('', None, results)
        counts.update(tally(moment, moment, 3, number, 0.3))
    assert counts['of those, listed once'] >= 0.95 * counts['found by several cameras'] > 20
    assert counts['of those, inside the ellipse'] >= 0.9 * counts['with a position'] > 40
    assert counts['of those, two joined into one'] <= 0.02 * counts['listed objects']
