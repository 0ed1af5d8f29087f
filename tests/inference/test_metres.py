"""Metres with no calibration, the own vehicle, and what ignoring saves."""

import json

import blobs
import cv2
import numpy as np
import pytest
import shapely

from mmcrrs import Predictor
from mmcrrs.apis import run_prediction
from mmcrrs.cameras.lens import WOODSCAPE_FRONT
from mmcrrs.cameras.pose import Pose, looking
from mmcrrs.detections import Detections
from mmcrrs.geometry import outlines_to_rings
from mmcrrs.inference.merging import merge_views
from mmcrrs.inference.results import Frame
from mmcrrs.inference.viewing import Viewer
from mmcrrs.tracking import Ignore, Regions
from mmcrrs.visualization.from_above import fitting_reach

SIZE, CENTRE, RADIUS = (480, 320), (250, 165), 150


def test_a_field_of_view_and_a_pose_give_metres(tmp_path):
    # Half way to the rim is 45°, and so as far as the camera is high. The top is x.
    people = shapely.box(242, 60, 258, 90), shapely.box(325, 157, 355, 173)
    cv2.imwrite(
        str(tmp_path / 'a.png'), blobs.paint(SIZE, [(p, 0) for p in people], RADIUS, CENTRE)
    )
    inferencer = blobs.inferencer(fov=180, pose=(90, 0, 3))
    run_prediction(inferencer, tmp_path / 'a.png', tmp_path / 'out', from_above=True, score_thr=0.7)
    content = json.loads((tmp_path / 'out/predictions.json').read_text())
    contacts = sorted(entry['contact'] for entry in content['annotations'])
    assert np.array(contacts) == pytest.approx(np.array([[0, -3], [3, 0]]), abs=0.12)
    assert all(0.1 < entry['uncertainty'][0] < 1 for entry in content['annotations'])
    assert content['images'][0]['image_circle'] == pytest.approx([*CENTRE, RADIUS], abs=2)
    assert cv2.imread(str(tmp_path / 'out/pictures/a.png')).shape == (320, 800, 3)


def test_a_map_reaches_as_far_as_its_scene_but_not_to_a_wild_guess():
    def reach(*objects):
        rows = np.reshape(objects, (-1, 3))
        return fitting_reach(rows[:, :2], rows[:, [2, 2, 2]], [Pose.stated((90, 0, 2.5))])

    assert reach() == reach((1, 2, 0.3), (np.nan,) * 3) == 3
    assert reach((1, 2, 0.3), (-5, 5, 1)) == reach((-5, 5, 1), (90, 0, 200)) == 9
    assert reach((40, 30, 4)) == 60


@pytest.mark.parametrize('views', ['whole', 'upright'])
def test_nothing_on_the_own_vehicle_is_reported_and_its_neighbour_stays(views):
    lens = WOODSCAPE_FRONT.resized(480, 362)
    pose = Pose.from_axes(looking(np.pi / 2, np.radians(60)), (1.94, 0.96, 0.96))
    points = np.array([(1.3, 0.85, 0.7), (2.5, 2.5, 0.3)]) - pose.translation
    handle, neighbour = shapely.buffer(shapely.points(lens.project(points @ pose.axes)), 12)
    image = blobs.paint((480, 362), [(handle, 1), (neighbour, 1)])

    def found(**options):
        own = Predictor(blobs.model(), views=views, calibration=lens, pose=pose, **options)
        shapes = shapely.polygons(own(image).detections.polygons)
        return [shapely.intersects(shapes, shape).any() for shape in (handle, neighbour)]

    assert found() == [False, True]
    assert found(vehicle=(0, 0, 0, 0)) == [True, True]


def merged(pieces):
    """From (view's number, shape, score), with tiles on a frame of 400x300."""
    _, layout = Viewer(blobs.SETTINGS, 'tiles')(Frame.of(blobs.paint((400, 300), [])))
    found = []
    for number, view in enumerate([None, *layout.views]):
        own = [(shape & view.footprint, score) for n, shape, score in pieces(layout) if n == number]
        rings = [view.from_frame(outlines_to_rings([shape])[0]) for shape, _ in own]
        rings = np.reshape(
            [np.pad(r, ((0, 32 - len(r)), (0, 0)), 'edge') for r in rings], (-1, 32, 2)
        )
        scores = np.array([score for _, score in own])
        found.append(Detections(rings, scores, np.zeros(len(own), int), rings.mean(1)))
    return shapely.Polygon(merge_views(layout, found).polygons[0])


def test_pieces_are_joined_only_if_their_views_agree():
    van, road = shapely.box(60, 10, 220, 40), shapely.box(60, 10, 220, 110)
    assert merged(lambda _: [(1, van, 0.9), (2, van, 0.6)]).area == pytest.approx(van.area)
    for second in ((2, road, 0.6), (2, shapely.box(60, 10, 220, 60), 0.05)):
        assert merged(lambda _, second=second: [(1, van, 0.9), second]).within(van.buffer(0.1))


def test_pieces_are_not_joined_around_the_road():
    def pieces(layout):
        shown = [(n, kerb & view.footprint) for n, view in enumerate(layout.views, 1)]
        return [(n, kerb, 0.9) for n, part in shown if part.area and part.geom_type == 'Polygon']

    kerb = shapely.box(40, 40, 230, 170) - shapely.box(60, 60, 210, 150)
    assert merged(pieces).within(kerb.buffer(0.1))


def test_an_ignored_area_costs_no_views_and_no_change_in_it_is_computed():
    ignore = Ignore(Regions(ignored=shapely.box(0, 0, 280, 320)))
    plain, ignoring = (Predictor(blobs.model(), views='tiles', stages=s) for s in ([], [ignore]))
    person = shapely.box(400, 100, 420, 150)
    for step in range(6):
        image = blobs.paint(
            SIZE, [(person, 0), (shapely.box(30 * step, 50, 30 * step + 20, 90), 0)]
        )
        counts = [len(own(image, step / 10).detections) for own in (plain, ignoring)]
        assert counts == [2, 1]
        if not step:
            first = [sum(own.model.network.batches) for own in (plain, ignoring)]
    assert first[1] <= 0.6 * first[0]
    assert sum(ignoring.model.network.batches) == first[1]
    assert sum(plain.model.network.batches) > first[0]
