import errno
import os
import shutil
from contextlib import closing
from fractions import Fraction

import av
import numpy as np
import pytest
from clips import PAUSING, STEADY, assert_shows, make, read_video, scene, shown

from mmcrrs.errors import InputError
from mmcrrs.inference.video import VideoReader, VideoWriter, fragments, stored_frames, writing


def write(path, ticks, keep=0, fps=10):
    """A writer that is left open, so that its file is as a killed process would leave it."""
    writer = VideoWriter(path, fps, keep)
    for tick in ticks:
        writer.write(scene(tick), tick / 10)
    return writer


def assert_holds(path, ticks):
    assert stored_frames(path) == len(ticks)
    assert_shows(read_video(path), ticks)
    assert shown(path)[0] == pytest.approx(np.divide(ticks, 10), abs=1e-3)
    reader = VideoReader(path)
    assert (len(list(reader.frames())), reader.shortfall()) == (len(ticks), None)


@pytest.fixture(params=['short', 'long'])
def length(request, monkeypatch):
    """A long video is closed in another way."""
    if request.param == 'long':
        monkeypatch.setattr(writing, '_MAX_PLAIN_FRAMES', 0)


@pytest.mark.parametrize('ticks', [STEADY, PAUSING, [0]])
def test_a_closed_file_holds_the_frames_with_their_timing(tmp_path, monkeypatch, length, ticks):
    monkeypatch.setattr(fragments, '_FRAGMENT_FRAMES', 5)
    (writer := write(tmp_path / 'a.mp4', ticks)).close()
    writer.close()
    assert writer.count == len(ticks)
    assert_holds(writer.path, ticks)
    assert shown(writer.path)[1] == pytest.approx((ticks[-1] + 1) / 10, abs=2e-3)
    assert os.listdir(tmp_path) == ['a.mp4']


def test_the_output_is_what_browsers_play(tmp_path):
    with closing(VideoWriter(path := tmp_path / 'a: ü.mp4', 30000 / 1001)) as writer:
        for number in range(3):
            writer.write(np.full((47, 63, 3), (30, 200, 90), np.uint8), number * 1001 / 30000)
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.name, stream.codec_context.pix_fmt) == ('h264', 'yuv420p')
        assert (stream.average_rate, stream.frames) == (Fraction(30000, 1001), 3)
    assert path.read_bytes().index(b'moov') < path.read_bytes().index(b'mdat')
    np.testing.assert_allclose(read_video(path), np.full((3, 48, 64, 3), (30, 200, 90)), atol=4)


@pytest.fixture
def slow_work(monkeypatch):
    """Each frame takes seconds."""
    monkeypatch.setattr(fragments, 'FRAGMENT_SECONDS', 0)


def test_a_killed_writer_loses_two_seconds_of_quick_work(tmp_path, monkeypatch):
    monkeypatch.setattr(fragments, 'monotonic', lambda: writer.count / 4)
    with closing(writer := VideoWriter(tmp_path / 'a.mp4', 10)):
        for tick in STEADY:
            writer.write(scene(tick), tick / 10)
            assert stored_frames(writer.path) >= writer.count - 2 * 4
        assert_holds(writer.path, range(25))
        assert writer.path.read_bytes().count(b'moof') == 4


def test_a_killed_writer_loses_one_frame_of_slow_work(tmp_path, slow_work):
    with closing(write(tmp_path / 'a.mp4', PAUSING[:1])) as writer:
        for count, tick in enumerate(PAUSING[1:], 1):
            writer.write(scene(tick), tick / 10)
            assert stored_frames(writer.path) == count
        assert_holds(writer.path, PAUSING[:-1])


@pytest.mark.parametrize('blank', [0, 5000])
def test_a_file_torn_anywhere_goes_on_after_its_whole_frames(tmp_path, slow_work, blank):
    path, ends = tmp_path / 'torn.mp4', []
    with closing(write(tmp_path / 'a.mp4', [0])) as writer:
        for tick in range(1, 5):
            writer.write(scene(tick), tick / 10)
            ends.append(writer.path.stat().st_size)
        data = writer.path.read_bytes()
    in_a_head = range(ends[1] - 1, ends[1] + 120, 3)
    for size in [*range(0, len(data), 197), *ends, *in_a_head]:
        path.write_bytes(data[:size] + bytes(blank))
        whole = sum(end <= size for end in ends)
        assert stored_frames(path) == whole
        if size % 4 == 0:
            write(path, range(whole, 6), keep=whole).close()
            assert_shows(read_video(path), range(6))


def test_going_on_keeps_the_frames_as_they_are_at_every_moment(tmp_path, length):
    write(path := tmp_path / 'a.mp4', PAUSING[:13]).close()
    before, first = path.read_bytes(), read_video(path)
    writer = VideoWriter(path, 10, keep=11)
    assert path.read_bytes() == before
    for tick in PAUSING[11:]:
        writer.write(scene(tick), tick / 10)
        np.testing.assert_array_equal(read_video(path)[:11], first[:11])
    shutil.copy(path, killed := tmp_path / 'killed.mp4')
    writer.close()
    assert writer.count == len(PAUSING)
    assert_holds(path, PAUSING)
    write(killed, [], keep=9).close()
    assert_holds(killed, PAUSING[:9])


def test_going_on_after_frames_of_another_encoder(tmp_path):
    path = make(tmp_path / 'a.mp4', ticks=range(15), bf='0', profile='baseline', crf='15')
    write(path, range(12, 30), keep=12, fps=25).close()
    assert_holds(path, STEADY)


def test_frames_that_are_not_there_cannot_be_kept(tmp_path):
    path = tmp_path / 'a.mp4'
    assert stored_frames(path) == 0
    write(path, range(3)).close()
    with pytest.raises(InputError, match=r'a\.mp4: cannot go on after 4 frames, as it holds 3'):
        VideoWriter(path, 10, keep=4)


def test_a_frame_of_another_size_is_fitted(tmp_path):
    with closing(write(tmp_path / 'a.mp4', [0])) as writer:
        writer.write(np.full((200, 100, 3), 200, np.uint8), 0.1)
    bright = np.zeros((48, 64, 3), bool)
    bright[:, 20:44] = True
    np.testing.assert_array_equal(read_video(writer.path)[1] > 100, bright)


def test_times_that_stand_still_or_leap_lose_no_frame(tmp_path):
    with closing(VideoWriter(tmp_path / 'a.mp4', 10)) as writer:
        for tick, time in enumerate([50, 51, 51, 1e6, 1e6 + 1]):
            writer.write(scene(tick), time)
    assert shown(writer.path)[0] == pytest.approx([0, 1, 1, 1 + 6 * 3600, 2 + 6 * 3600], abs=1e-3)


def test_a_full_disk_is_an_error_and_keeps_what_was_written(tmp_path, slow_work):
    resource, path = pytest.importorskip('resource'), tmp_path / 'a.mp4'
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def write_within(size):
        with pytest.raises(InputError, match=rf'a\.mp4: .*{os.strerror(errno.EFBIG)}'):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
            try:
                with closing(VideoWriter(path, 10)) as writer:
                    for tick in STEADY:
                        writer.write(scene(tick), tick / 10)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert os.listdir(tmp_path) == ['a.mp4']
        return writer.count

    write(path, STEADY).close()
    write_within(0)
    assert_holds(path, STEADY)
    count = write_within(path.stat().st_size // 2)
    assert count > 1
    assert_holds(path, range(count - 1))
