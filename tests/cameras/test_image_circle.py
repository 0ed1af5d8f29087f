import blobs
import cv2
import numpy as np
import pytest
import shapely
import support

from mmcrrs.cameras import image_circle
from mmcrrs.cameras.image_circle import Circle, find_circle

RADII = np.hypot(*(np.indices((400, 400)) - 199.5))[..., None]


def room(seed=0):
    """A scene of flat patches with sharp edges."""
    patches = np.random.default_rng(seed).integers(80, 220, (12, 12, 3), np.uint8)
    return cv2.resize(patches, (400, 400), interpolation=cv2.INTER_NEAREST)


def lit(image, radius=195, outside=0.0):
    return (image * np.where(radius > RADII, 1, outside)).astype(np.uint8)


@pytest.mark.parametrize(
    ('size', 'circle'),
    [
        ((800, 800), (400, 400, 390)),
        ((1280, 720), (700, 340, 480)),
        ((1280, 966), (644, 480, 670)),
        ((900, 500), (300, 260, 230)),
    ],
)
def test_the_image_circle_is_found_off_centre_and_cropped(size, circle):
    shadow = shapely.box(circle[0], 0, circle[0] + 150, circle[1])
    frame = blobs.paint(size, [], circle[2], circle[:2])
    frame[shapely.contains_xy(shadow, *np.indices(frame.shape[:2])[::-1])] = 10
    cv2.putText(frame, '2027-01-02 10:41', (5, 20), 0, 0.6, (255, 255, 255))
    assert find_circle(frame) == pytest.approx(circle, abs=0.006 * max(size))


def test_a_grey_rim_is_a_rim_but_a_vignette_is_none():
    frame = blobs.paint((600, 600), [], 290, (300, 300))
    assert find_circle(np.maximum(frame, 34)) == pytest.approx((300, 300, 290), abs=3)
    fading = np.clip(1.15 - np.hypot(*(np.indices((600, 600)) - 300)) / 290, 0, 1)
    found = find_circle((frame * fading[..., None]).astype(np.uint8))
    assert found is None or found.radius > 285


def test_a_photo_has_no_circle_even_at_night_or_between_black_bars():
    barred = support.photo(0, (640, 480)) | 64
    barred[:60] = barred[-60:] = 0
    nights = [support.photo(seed, (640, 480)) // 5 for seed in range(20)]
    assert not any(map(find_circle, [barred, np.zeros((9, 900, 3), np.uint8), *nights]))


@pytest.mark.parametrize('brightness', [0.3, 0.1])
def test_a_dim_second_lens_is_no_rim(brightness):
    second = (lit(room(1)) * brightness).astype(np.uint8)
    assert find_circle(np.hstack([lit(room()), second])) is None
    assert find_circle(np.hstack([lit(room()), 0 * second])) == pytest.approx(
        (200, 200, 195), abs=2
    )


@pytest.mark.parametrize('brightness', [0.3, 0.1])
def test_the_edge_of_a_beam_is_no_rim(brightness):
    beam = lit(room(), 130, brightness)
    assert find_circle(beam) is None
    found = find_circle(lit(beam))
    assert found is None or found.radius > 190


@pytest.mark.parametrize(('ground', 'figure'), [(0, 30), (0, 220), (27, 70), (27, 8)])
def test_one_figure_in_the_dark_is_not_hidden(ground, figure):
    frame = np.maximum(lit(room(), 130), ground)
    assert find_circle(frame) == pytest.approx((200, 200, 130), abs=2)
    cv2.ellipse(frame, (35, 150), (7, 18), 0, 0, 360, (figure,) * 3, -1)
    assert find_circle(frame) is None


def test_flare_noise_and_print_leave_a_rim_a_rim():
    y, x = np.indices((400, 400))
    flare = 60 * np.exp(-((x - 350) ** 2 + (y - 60) ** 2) / 2000)[..., None]
    noise = np.random.default_rng(0).normal(10, 3, (400, 400, 3))
    frame = (lit(room(), 170) + flare + noise).clip(0, 255).astype(np.uint8)
    cv2.rectangle(frame, (0, 380), (130, 400), (90, 90, 90), -1)
    for place in [(4, 396), (4, 16), (4, 60)]:
        cv2.putText(frame, '10:41:07', place, 0, 0.5, (255, 255, 255))
    assert find_circle(frame) == pytest.approx((200, 200, 170), abs=2)
    assert image_circle.still_holds(Circle(200, 200, 170), frame)


def test_a_circle_holds_until_something_shows_outside_it():
    holds, logo = image_circle.still_holds, find_circle(lit(room(), 120))
    assert holds(logo, lit(room(1), 120)) and holds(logo, 0 * room())
    for frame in (lit(room()), room() // 8, np.full((400, 400, 3), 90, np.uint8)):
        assert not holds(logo, frame)
    assert not holds(Circle(200, 200, 195), cv2.resize(lit(room()), (800, 800)))
    assert holds(Circle(200, 200, 300), room())  # It hides nothing.


@pytest.mark.parametrize('shape', [(1, 1), (1, 5000), (3000, 2)])
def test_a_sliver_of_a_frame_has_no_circle(shape):
    frame = np.zeros((*shape, 3), np.uint8)
    assert find_circle(frame) is None and image_circle.still_holds(Circle(0, 0, 1), frame)
