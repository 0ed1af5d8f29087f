import numpy as np
import pytest
import shapely
from walkers import body, found, results

from mmcrrs.detections import Detections
from mmcrrs.errors import InputError
from mmcrrs.tracking import Tracker
from mmcrrs.tracking.colours import LEVELS, histograms
from mmcrrs.tracking.hindsight import in_hindsight
from mmcrrs.tracking.moments import moments


def ids_of(frames, fps=10):
    return [r.detections.track_ids.tolist() for r in map(Tracker(), results(frames, fps))]


def test_moments_agree_with_shapely_and_a_worked_lean():
    rng = np.random.default_rng(0)
    turns = np.exp(2j * np.pi * np.arange(12) / 12) * rng.uniform(5, 30, (20, 12))
    rings = np.stack([turns.real, turns.imag], -1) + rng.uniform(0, 5000, (20, 1, 2))
    rings[::2] = rings[::2, ::-1]
    own, shapes = moments(rings), shapely.polygons(rings)
    assert np.allclose(np.c_[own['x'], own['y']], shapely.get_coordinates(shapely.centroid(shapes)))
    assert np.allclose(own['size'] ** 2, shapely.area(shapes))
    assert moments(body(7, 9, 20, 60)[None])['lean'] == pytest.approx((20**2 - 60**2) / 4000)


def test_colours_are_those_inside_the_polygon():
    image = np.zeros((40, 40, 3), np.uint8)
    image[:20] = 255
    triangle, outside = [(0, 0), (40, 0), (0, 40)], [(50, 0), (60, 0), (50, 9)]
    shares = histograms(image, np.array([triangle, outside], float)) ** 2
    white_above, black_below = shares[0, LEVELS**3 - 1 : LEVELS**3 + 1]
    assert (white_above, black_below) == pytest.approx((0.75, 0.25), abs=0.02)
    assert not shares[1].any()


@pytest.mark.parametrize(('fps', 'dropped'), [(3, 0), (10, 0), (60, 0), (25, 0.7)])
@pytest.mark.parametrize('score', [0.6, 0.99])
def test_two_who_pass_keep_their_ids_at_any_rate(fps, dropped, score):
    rng, tracker, seen = np.random.default_rng(fps), Tracker(), []
    for time in np.arange(0, 6, 1 / fps)[rng.random(6 * fps) >= dropped]:
        pair = np.array([body(100 + 60 * time, 200), body(460 - 60 * time, 215)])
        pair = found(pair + rng.normal(0, 1, (2, 1, 2)), score)
        seen += [tuple(tracker.update(pair, time).track_ids)] * bool(time > 1)
    assert set(seen) == {(1, 2)}


def test_a_blip_or_a_weak_detection_starts_no_track_but_a_weak_one_continues_one():
    assert ids_of([[body(50, 99)]] * 2 + [[]] * 20 + [[body(50, 99)]])[::22] == [[-1], [-1]]
    weak, strong = found([body(50, 99)], 0.2), found([body(50, 99)])
    assert ids_of([weak] * 50)[-1] == [-1]
    assert ids_of([strong] * 5 + [weak] * 50)[-1] == [1]
    assert ids_of([strong] * 5 + [weak] * 40, fps=1)[-1] == [-1]  # A poster is no guest for ever.


def test_a_lost_track_is_found_again_but_not_for_ever():
    here = [[body(50, 99)]] * 5
    assert ids_of(here + [[]] * 100 + here)[-1] == [1]
    assert ids_of(here + [[]] * 400 + here)[-1] == [2]


def test_a_track_keeps_one_class_and_a_second_guess_gets_none():
    car = body(200, 200, 80, 40)
    frames = [found([car], labels=1)] * 4 + [found([car], labels=2)] * 30
    frames += [found([car, car + 1, car], [0.9, 0.8, 0.7], [2, 1, 0])] * 9
    *_, flickered, _, _, _, _, _, _, _, _, last = map(Tracker(), results(frames))
    assert flickered.detections.track_ids.max() == 1
    tracked = last.detections[last.detections.track_ids > 0]
    assert sorted(zip(tracked.track_ids, tracked.names, strict=True)) == [(1, 'car'), (2, 'person')]


def test_a_lost_track_does_not_take_turns_with_a_live_one_whose_class_flickers():
    gone = [found([body(200, 100, 60, 100)], labels=2)] * 5 + [[]] * 30
    cars = [body(200, 60 + 10 * i, 60, 100) for i in range(20)]
    frames = [found([car], labels=1) for car in cars[:4]]
    frames += [
        found([car] * 2, [0.7, 0.5], [1 + i % 2, 2 - i % 2]) for i, car in enumerate(cars[4:])
    ]
    assert ids_of(gone + frames)[-16:] == [[2, -1]] * 16


def test_colours_tell_apart_two_who_changed_places_unseen():
    pair, seen = found([body(100, 200), body(125, 200)]), {}
    image = np.zeros((480, 640, 3), np.uint8)
    image[:, :112], image[:, 112:] = (200, 0, 0), (0, 0, 200)
    for pixels in (True, False):
        tracker = Tracker()
        for time in np.arange(10) / 10:
            tracker.update(pair, time, image if pixels else None)
        seen[pixels] = tracker.update(pair, 3, image[..., ::-1] if pixels else None).track_ids
    assert (seen[True].tolist(), seen[False].tolist()) == ([2, 1], [1, 2])


def test_odd_detections_do_no_harm():
    tracker, square = Tracker(), body(50, 99)
    for step in range(6):
        rings = np.array([square, np.zeros((4, 2)), square * np.nan], np.float32)
        rings = rings.repeat(1 + step % 3, 1)
        ids = tracker.update(Detections(rings, np.ones(3), np.zeros(3, int)), step).track_ids
    assert ids.tolist() == [1, -1, -1]
    with pytest.raises(InputError, match='time must go forward'):
        tracker.update(found([]), 2)
    with pytest.raises(InputError, match='not one of the 3 classes'):
        tracker.update(found([square], labels=3), 9)


def test_hindsight_starts_at_once_fills_a_gap_and_takes_the_usual_class():
    frames = [found([body(50 + 4 * i, 99, 80, 40)], labels=1 + (i > 5)) for i in range(30)]
    frames[10:14] = [[]] * 4
    frames[20] = found([frames[20].polygons[0], body(400, 400)], labels=[2, 0])
    done = list(in_hindsight(results(frames)))
    assert [r.extras['filled'] for r in done] == [0] * 10 + [1] * 4 + [0] * 16
    assert {(r.detections.track_ids[0], r.detections.names[0]) for r in done} == {(1, 'truck')}
    assert np.allclose(done[12].detections.polygons, body(98, 99, 80, 40))
    assert done[20].detections.track_ids.tolist() == [1, -1]


def test_hindsight_joins_a_walker_who_was_long_hidden_but_no_stranger():
    def frames(y):
        return [[body(6 * i, 99 if i < 20 else y)] * (not 20 <= i < 70) for i in range(90)]

    assert ids_of(frames(99))[-1] == [2]
    for y, expected in ((99, [1]), (300, [2])):
        *_, last = in_hindsight(results(frames(y)))
        assert last.detections.track_ids.tolist() == expected


def test_hindsight_holds_only_a_window_and_never_gives_an_id_twice():
    rng, taken = np.random.default_rng(1), []

    def frames():
        places = rng.uniform(0, 300, (6, 2))
        for index in range(400):
            places += rng.normal(0, 8, places.shape)
            taken.append(index)
            yield found([body(*p) for p in places[rng.random(6) < 0.6]], rng.uniform(0.2, 1))

    for result in in_hindsight(results(frames(), fps=2)):
        ids = result.detections.track_ids
        assert len(taken) - result.frame.index < 90
        assert len(set(ids[ids > 0])) == (ids > 0).sum()
    assert result.frame.index == 399
