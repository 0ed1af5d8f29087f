"""Video computes only what has changed, and finds what single images find.

The stand-in network sees each patch as it was when it was last told to compute it.
"""

import dataclasses

import blobs
import cv2
import numpy as np
import pytest
import shapely

from mmcrrs.detections import Detections
from mmcrrs.inference.model import Model
from mmcrrs.inference.predictor import Predictor
from mmcrrs.inference.reuse.gate import MAX_AGE, SETTLE

WIDTH, HEIGHT, FPS = 320, 256, 5
SETTINGS = dataclasses.replace(blobs.SETTINGS, input_size=(WIDTH, WIDTH))
_TEXTURE = np.random.default_rng(0).uniform(70, 200, (HEIGHT // 4, WIDTH // 4, 1))
GROUND = cv2.resize(_TEXTURE.repeat(3, 2), (WIDTH, HEIGHT))


class Network:
    """Outlines what is bluer than the grey ground, however faintly, in a picture of any light."""

    def __init__(self):
        self.pictures = 0

    def candidates(self, pictures, least):
        self.pictures += len(pictures)
        return [self._find(picture) for picture in pictures]

    def _find(self, picture):
        blue, green, _ = cv2.split(cv2.blur(picture.astype(np.float32), (5, 5)))
        mask = (blue - green > 0.04 * green.mean()).view(np.uint8)
        stats = cv2.connectedComponentsWithStats(mask)[2][1:]
        x, y, width, height, _ = stats[stats[:, 4] > 150].T
        boxes = shapely.box(x, y, x + width, y + height)
        rings = shapely.get_coordinates(boxes).reshape(-1, 5, 2)[:, :4].astype(np.float32)
        return Detections(rings, np.full(len(x), 0.9), np.zeros(len(x), int), rings.mean(1))


class Patchwise(Network):
    def new_memory(self):
        self.memory = Memory(self)
        return self.memory


class Memory:
    def __init__(self, network):
        self.network, self.seen, self.masks = network, {}, {}

    def candidates(self, pictures, patches, least):
        self.masks = patches
        for picture, (view, mask) in zip(pictures, patches.items(), strict=True):
            pixels = mask.repeat(16, 0).repeat(16, 1)[..., None]
            self.seen[view] = np.where(pixels, picture, self.seen.get(view, 0))
        return self.network.candidates([self.seen[view] for view in patches], least)


def scene(x=None, blue=50, ground=GROUND):
    """A person of 30x70 px who has the ground's texture, and so differs only in being bluer."""
    image = ground.copy()
    if x is not None:
        columns = np.arange(WIDTH)
        image[90:160, :, 0] += blue * np.clip(np.minimum(columns + 1 - x, x + 30 - columns), 0, 1)
    return image


def pixels(image):
    return image.round().clip(0, 255).astype(np.uint8)


def noise(index, sigma):
    return np.random.default_rng(index).normal(0, sigma, GROUND.shape)


def watch(frames, network=None, views='whole', fps=FPS):
    """Check each frame against a single image, and give the share of its patches computed."""
    network = network or Patchwise()
    video, photos = (Predictor(Model(n, SETTINGS), views=views) for n in (network, Network()))
    shares = []
    for index, frame in enumerate(map(pixels, frames)):
        found, expected = video(frame, index / fps).detections, photos(frame).detections
        assert len(found) == len(expected), index
        np.testing.assert_allclose(found.bboxes, expected.bboxes, atol=4, err_msg=str(index))
        if isinstance(network, Patchwise):
            shares.append(np.mean(network.memory.masks.get(0, 0)))
            network.memory.masks = {}
    assert len(expected) == 1
    return np.array(shares)


def walk(index):
    return 20 + 6 * index


CLIPS = {
    'walking': lambda i: scene(walk(i)),
    'stopping and standing': lambda i: scene(walk(min(i, 8))),
    'creeping': lambda i: scene(100 + i / 3),
    "in the ground's colour": lambda i: scene(walk(i), blue=12),
    "creeping in the ground's colour": lambda i: scene(100 + i / 3, blue=12),
    'leaving and coming back': lambda i: scene(None if 5 < i < 30 else 100),
    'sensor noise': lambda i: scene(walk(i)) + noise(i, 5),
    'key-frame flicker': lambda i: scene(walk(i)) + noise(i // 8, 4) + 3 * (i % 8 == 0),
    'slow dusk': lambda i: scene(walk(i), blue=25) * (1 - i / 46),
    'at night': lambda i: scene(walk(i), blue=100) / 8,
}


@pytest.mark.parametrize('clip', CLIPS)
def test_nobody_is_lost_or_left_as_a_ghost_and_most_patches_are_kept(clip):
    shares = watch(map(CLIPS[clip], range(40)))
    assert shares[1:].mean() < (0.5 if 'dusk' in clip else 0.1)


@pytest.mark.parametrize(
    'after',
    [lambda: 1.25 * scene(100), lambda: scene(200, ground=GROUND[::-1, ::-1])],
    ids=['sudden exposure', 'a cut'],
)
def test_a_change_to_all_the_picture_redoes_it_once(after):
    shares = watch([scene(100)] * 3 + [after()] * 3)
    assert shares[3] == 1
    assert shares[[1, 2, 4, 5]].max() < 0.1


def test_a_shaking_camera_is_followed():
    shifts = np.random.default_rng(0).integers(-6, 7, (12, 2))
    assert watch(np.roll(scene(100), shift, (0, 1)) for shift in shifts).min() > 0.5


@pytest.mark.parametrize('network', [Patchwise, Network])
def test_views_are_followed_too(network):
    watch(map(CLIPS['walking'], range(0, 40, 3)), network(), 'tiles')


def test_a_network_without_a_memory_skips_the_views_in_which_nothing_changed():
    network = Network()
    predictor, counts = Predictor(Model(network, SETTINGS), views='tiles'), []
    for index, x in enumerate([10, 10, 16]):
        network.pictures = 0
        predictor(pixels(scene(x)), index / FPS)
        counts.append(network.pictures)
    assert counts[1] == 0
    assert 0 < counts[2] < counts[0] / 2


def test_a_clock_on_the_rim_changes_no_view():
    predictor, counts = Predictor(Model(network := Network(), SETTINGS), views='ceiling'), []
    for index, shapes in enumerate([[], [], [(shapely.box(300, 300, 340, 360), 0)]]):
        frame, network.pictures = blobs.paint((640, 640), shapes, 310, (320, 320)), 0
        cv2.putText(frame, f'12:0{index}', (4, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255,) * 3)
        predictor(frame, index / FPS)
        counts.append(network.pictures)
    assert counts[1] == 0 < counts[2]


def test_a_busy_scene_rests_the_gate_and_a_calm_one_gets_it_back():
    network = Network()
    watch([*(scene(walk(i)) for i in range(20)), *[scene(200)] * 40], network)
    assert 20 < network.pictures < 36


@pytest.mark.parametrize('step', [2.3, 7, 45, 100])
def test_no_patch_grows_older_than_stated_and_they_take_turns(step):
    network, frame = Patchwise(), pixels(scene(100))
    predictor, computed = Predictor(Model(network, SETTINGS), views='tiles'), {}
    for index, time in enumerate(np.arange(0, 2.2 * MAX_AGE, step)):
        predictor(frame, time)
        masks, network.memory.masks = network.memory.masks, {}
        for view, mask in masks.items():
            computed[view] = np.where(mask, time, computed.get(view, -np.inf))
        assert time - min(times.min() for times in computed.values()) < MAX_AGE
        assert index == 0 or step > 3 or len(masks) <= 2


def test_a_change_too_faint_for_the_gate_shows_within_the_stated_age():
    network = Network()
    predictor = Predictor(Model(network, SETTINGS), views='whole')
    for time in (0, 1, MAX_AGE - 1, MAX_AGE + 1):
        predictor(pixels(scene() + (time > 0)), time)
    assert network.pictures == 2


@pytest.mark.parametrize('x', [104, 160])
def test_all_of_an_object_is_redone_once_after_a_change_in_it_or_near_it(x):
    network, waving = Patchwise(), scene(100)
    waving[96:104, x : x + 8] += 40
    shares = watch([scene(100)] + [waving] * 8, network, fps=100) * WIDTH * HEIGHT / 256
    assert shares[1] == 1
    assert shares[SETTLE] >= 14
    assert not shares[SETTLE + 1 :].any()


def test_the_plain_inside_of_a_moving_object_is_redone_with_its_edges():
    network, frames = Patchwise(), [GROUND.copy(), GROUND.copy()]
    for frame, x in zip(frames, (100, 106), strict=True):
        frame[100:190, x : x + 90] = 220, 120, 120
    predictor = Predictor(Model(network, SETTINGS), views='whole')
    for time, frame in enumerate(frames):
        predictor(pixels(frame), time / FPS)
    assert network.memory.masks[0][7:11, 6:12].all()
    assert network.memory.masks[0].sum() < 45


def test_photos_and_the_option_compute_everything():
    frame = pixels(scene(100))
    for options, time in ((dict(reuse=False), 1), ({}, None)):
        predictor = Predictor(Model(network := Patchwise(), SETTINGS), views='whole', **options)
        predictor(frame, time), predictor(frame, time)
        assert network.pictures == 2
        assert not hasattr(network, 'memory')


def test_another_size_an_earlier_time_or_an_error_starts_afresh(monkeypatch):
    network, frame = Patchwise(), pixels(scene(100))
    predictor = Predictor(Model(network, SETTINGS), views='whole')
    for image, time in ((frame, 5), (frame, 4), (frame[:200], 6)):
        predictor(image, time)
        assert network.memory.masks.pop(0).all()
    monkeypatch.setattr(network.memory, 'candidates', lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        predictor(moved := pixels(scene(200))[:200], 7)
    assert predictor(moved, 8).detections.bboxes[0, 0] > 190


def test_many_cameras_keep_their_own_views_and_a_loop_may_refill_its_array():
    model = Model(network := Network(), SETTINGS)
    cameras = [(Predictor(model, views='tiles'), pixels(scene(20))[: 200 + n]) for n in range(6)]
    for time in (0, 0.01):
        network.pictures = 0
        for predictor, frame in cameras:
            predictor(frame, time)
    assert network.pictures == 0
    frame[:] = pixels(scene(200))[: len(frame)]
    assert predictor(frame, 0.02).detections.bboxes[0, 0] > 190
