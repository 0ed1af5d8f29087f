"""Points of contact, against where the synthetic scenes really stand their figures."""

import json

import numpy as np
import pytest
import shapely

from mmcrrs.cameras.calibration import read_lens, read_pose
from mmcrrs.cameras.ground import contact_points, contact_uncertainties
from mmcrrs.cameras.image_circle import seen_region
from mmcrrs.cameras.lens import WOODSCAPE_FRONT as LENS
from mmcrrs.cameras.pose import Pose
from mmcrrs.data_tools.synthetic.camera import field_of_view
from mmcrrs.data_tools.synthetic.labels import calibration_record
from mmcrrs.data_tools.synthetic.scene import compose_scene
from mmcrrs.geometry import outlines_to_rings

POSE, REGION = Pose.stated((20, 5, 1.2)), seen_region((1280, 966), None, LENS)


def contact_errors(scenes, path):
    """For each figure within 10 m, its contact's error as a share of its distance, or NaN.

    The nearest wheel of a partly hidden one may be out of sight, so any of its feet counts.
    """
    for index in range(scenes):
        scene = compose_scene(0, index)
        path.write_text(json.dumps(calibration_record(scene.camera, 1280, 966)))
        shapes = [max(shapely.get_parts(f.visible), key=shapely.area) for f in scene.figures]
        rings = outlines_to_rings(shapely.polygons(shapely.get_exterior_ring(shapes)))
        names, camera = np.array([f.tag for f in scene.figures]), (read_lens(path), read_pose(path))
        found = contact_points(rings, np.ones(len(rings)), names, *camera, field_of_view())
        for figure, (x, y) in zip(scene.figures, found, strict=True):
            points = shapely.get_coordinates(
                shapely.Polygon(figure.sprite.silhouette).segmentize(0.02)
            )
            feet = (figure.origin + points[points[:, 1] < 0.002] @ figure.axes)[:, :2]
            distances = np.hypot(*(feet - scene.camera.position[:2]).T)
            if figure.tag != 'pole' and len(feet) and distances.min() <= 10:
                errors = np.hypot(*(feet - (-y, x)).T) / distances.min()
                yield errors.min() if figure.occlusion > 0.001 else errors[distances.argmin()]


def test_contacts_are_right_to_five_per_cent_of_their_distance(tmp_path):
    errors = np.array(list(contact_errors(25, tmp_path / 'a.json')))
    given = errors[~np.isnan(errors)]
    assert len(given) > 0.85 * len(errors) > 80
    # A wheel that is seen from steeply above looks lowest a little beside its true contact.
    assert (given <= 0.05).mean() > 0.97 and np.median(given) < 0.01


def card(x, y, bottom=0.0, width=0.6, height=1.7):
    corners = [(-1, bottom), (0, bottom), (1, bottom), (1, bottom + height), (-1, bottom + height)]
    points = np.array([(x, y + side * width / 2, z) for side, z in corners]) - POSE.translation
    return LENS.project(points @ POSE.axes)


def contacts(*cards, names=None, region=REGION):
    names = np.array(names or ['person'] * len(cards))
    return contact_points(np.array(cards), np.ones(len(cards)), names, LENS, POSE, region)


def test_the_contact_is_the_nearest_point_of_the_foot():
    assert contacts(card(4, 2), card(3, 0)) == pytest.approx(np.array([[4, 1.7], [3, 0]]))


def test_there_is_none_for_what_floats_is_cut_off_or_is_hidden():
    assert np.isnan(contacts(card(4, 0, bottom=1.3))).all()
    above = shapely.box(0, 0, 1280, card(4, 0)[:, 1].max())
    assert np.isnan(contacts(card(4, 0), region=above)).all()
    behind, car = contacts(card(6, 0, bottom=0.6), card(3, 0, width=1, height=0.9))
    assert np.isnan(behind).all() and car == pytest.approx([3, 0])
    assert contacts(card(4, 0), card(3.8, 0))[0] == pytest.approx([4, 0])  # A second guess.
    rider, bike = card(4, 0, 0.4, 0.4, 0.8), card(4, 0, 0, 1.6, 1)
    assert np.isnan(contacts(rider, bike, names=['person', 'bicycle'])[0]).all()


def test_a_vehicle_that_the_frame_cuts_stands_on_a_wheel_that_shows():
    # Its side runs away from the camera, with wheels at 2 m and 5 m.
    side = [(1.6, 0.3), (2, 0), (2.4, 0.3), (4.6, 0.3), (5, 0), (5.4, 0.3), (5.4, 1.5), (1.6, 1.5)]
    side = shapely.get_coordinates(shapely.Polygon(side).segmentize(0.1))
    points = np.array([(x, 2, z) for x, z in side])
    car = shapely.Polygon(LENS.project((points - POSE.translation) @ POSE.axes))

    def contact(region, wheeled):
        ring = outlines_to_rings([car & region])
        return contact_points(ring, np.ones(1), np.zeros(1), LENS, POSE, region, wheeled)[0]

    _, top, _, bottom = car.bounds
    assert contact(REGION, True) == pytest.approx([2, 2], abs=0.05)
    sill, low = LENS.project((np.array([2.8, 2, 0.3]) - POSE.translation) @ POSE.axes)
    past_near_wheel = shapely.box(sill, 0, 1280, 966)
    assert contact(past_near_wheel, True) == pytest.approx([5, 2], abs=0.05)
    assert contact(above := shapely.box(0, 0, 1280, low), True) == pytest.approx([5, 2], abs=0.05)
    assert np.isnan(contact(above, False)).all()
    assert np.isnan(contact(shapely.box(0, 0, 1280, top + 0.3 * (bottom - top)), True)).all()


def test_uncertainty_grows_towards_the_horizon_and_lies_along_the_line_of_sight():
    cards = np.array([card(x, x / 2) for x in (2, 5, 10, 25)])
    places = [contacts(own) for own in cards]
    lengths, widths, angles = contact_uncertainties(cards, np.vstack(places), LENS, POSE).T
    assert (np.diff(lengths / (2, 5, 10, 25))[1:] > 0).all() and lengths[0] < 0.6
    assert lengths[-1] > 10 > 2 > widths[-1] and angles[-1] == pytest.approx(26.6, abs=1)
