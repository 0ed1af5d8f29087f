"""A model knows its training images again, and no others."""

import cv2
import numpy as np
import pytest
from support import photo

from mmcrrs.checkpoints.history import History
from mmcrrs.datasets.looks import read_looks, record_looks, source_keys
from mmcrrs.errors import InputError
from mmcrrs.likeness import file_digest

SIZE = (320, 240)


def trained_on(folder, images):
    paths = [folder / f'{index}.png' for index in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        cv2.imwrite(str(path), image)
    return History.from_plain(History().adding(read_looks(paths)).to_plain())


def as_jpeg(image, scale=1.0, quality=80):
    smaller = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.imdecode(cv2.imencode('.jpg', smaller, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 1)


def frame(place, size=14, seed=0):
    """A fixed camera's, with one person in it and some noise."""
    image = cv2.rectangle(photo(0, SIZE) // 2 + 90, (place, 100, size, 2 * size), (0, 0, 0), -1)
    return cv2.add(image, np.random.default_rng([place, seed]).integers(0, 3, image.shape, 'u1'))


def test_photos_are_known_at_any_size_and_no_others(tmp_path):
    history = trained_on(tmp_path, photos := [photo(seed, SIZE) for seed in range(20)])
    for image in photos:
        copies = (image, as_jpeg(image, 0.4), as_jpeg(image, 2), image[:, ::-1], image // 2 + 20)
        assert all(history.knows(copy) for copy in copies)
    assert not any(history.knows(photo(seed, SIZE)) for seed in range(20, 120))
    assert len(str(history.to_plain())) < 20 * 210


@pytest.mark.parametrize('count', [1, 20])
def test_a_fixed_cameras_new_frames_are_not_known(tmp_path, count):
    history = trained_on(tmp_path, frames := [frame(20 + 7 * step) for step in range(count)])
    assert all(history.knows(as_jpeg(image, 0.5)) for image in frames)
    new = [frame(place) for place in (*range(190, 300, 9), SIZE[0] + 9)]
    assert not any(history.knows(image) or history.knows(image // 2) for image in new)


def test_frames_that_look_the_same_are_known_when_saved_again(tmp_path):
    history = trained_on(tmp_path, frames := [frame(20 + step, size=1) for step in range(12)])
    assert all(history.knows(as_jpeg(image, 0.5)) for image in frames)
    assert not history.knows(frame(200))


def test_blank_images_are_not_taken_for_one_another(tmp_path):
    history = trained_on(tmp_path, [np.full((48, 64, 3), 10, np.uint8)])
    assert [history.knows(np.full((48, 64, 3), v, np.uint8)) for v in (10, 11)] == [True, False]


def test_format_2_knows_its_files(tmp_path):
    cv2.imwrite(str(path := tmp_path / 'a.png'), photo(0))
    history = History.from_plain(dict(images=file_digest(path), legacy_split=False))
    assert history.knows(photo(0), file_digest(path)) and history.knows_look(*read_looks([path]))
    assert not history.knows(photo(1), 'another digest')
    with pytest.raises(InputError, match='cut short'):
        History.from_plain(dict(history.to_plain(), fingerprints='AAAA'))


def test_a_warped_view_stands_for_its_photo_at_any_size(tmp_path):
    history = trained_on(tmp_path, [photo(0, SIZE)])
    for seed in (0, 1):
        cv2.imwrite(str(path := tmp_path / 'small.jpg'), as_jpeg(photo(seed, SIZE), 0.5))
        view = dict(img_path='view.jpg', **source_keys(*read_looks([path])))
        assert history.knows_look(*record_looks([view])) == (seed == 0)
