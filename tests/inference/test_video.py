import errno
import os
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from lively import assert_same_detections, lively_model, saved_detections

from mmcrrs import PolygonInferencer
from mmcrrs.errors import InputError
from mmcrrs.inference.images import list_images
from mmcrrs.inference.video import VideoReader, video_writer
from mmcrrs.pixels import read_image

STEADY, PAUSING = range(30), [*range(10), 14, 21, 22, 29]  # Tenths of a second.
FASTSTART, FRAGMENTS = dict(movflags='faststart'), dict(movflags='frag_keyframe+empty_moov')
TEXTURE = cv2.resize(np.random.default_rng(0).integers(0, 256, (12, 32, 3), np.uint8), (128, 48))


def write_video(path, frames, codec='MJPG'):
    size = frames[0].shape[1::-1]
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 10, size)
    for frame in frames:
        writer.write(frame)
    writer.release()


def read_video(path):
    capture, frames = cv2.VideoCapture(str(path)), []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame)
    return frames


def test_a_video_whole_and_cut_short(predict, scenes, tmp_path, capsys):
    path = tmp_path / 'fahrt ü.AVI'
    write_video(path, [read_image(p)[:120] for p in list_images(scenes / 'rgb_images')[:6]])
    assert predict(path) == 0
    found = saved_detections(tmp_path / 'out' / 'predictions.json')
    assert list(found) == [f'frame_00000{i}.png' for i in range(6)]
    direct = PolygonInferencer(lively_model(scenes)[1], 'cpu')(read_video(path)[5])
    assert_same_detections(found['frame_000005.png'], direct['predictions'][0])
    drawn = tmp_path / 'out' / 'predictions.mp4'
    assert np.shape(read_video(drawn)) == (6, 120, 160, 3)
    assert cv2.VideoCapture(str(drawn)).get(cv2.CAP_PROP_FPS) == 10

    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert predict(path, '--overwrite') == 1
    assert f'{path.name}: cut short or damaged' in capsys.readouterr().err
    assert 0 < len(saved_detections(tmp_path / 'out' / 'predictions.json')) < 6


def scene(tick):
    return TEXTURE[:, 2 * tick :][:, :64].copy()


def make(path, codec='libx264', ticks=STEADY, sound=None, options=None, **settings):
    """A panning picture, with 5 seconds of silence if `sound` names a codec."""
    with av.open(str(path), 'w', options=options or {}) as container:
        stream = container.add_stream(codec, 10, {'g': '10', **settings})
        stream.width, stream.height = 64, 48
        stream.pix_fmt = 'yuvj420p' if codec == 'mjpeg' else 'yuv420p'
        audio = sound and container.add_stream(sound, 48000, layout='mono')
        for tick in ticks:
            frame = av.VideoFrame.from_ndarray(scene(tick), format='bgr24')
            frame.pts = tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 240_000), np.int16), layout='mono')
            silence.sample_rate, silence.pts = 48000, 0
            container.mux([*audio.encode(silence), *audio.encode()])
    return path


def trim(source, path, start):
    """Copy packets from the key frame before `start`, which leaves an edit list in an MP4."""
    with av.open(str(source)) as old, av.open(str(path), 'w') as new:
        stream = old.streams.video[0]
        copy, shift = new.add_stream_from_template(stream), int(start / stream.time_base)
        old.seek(shift, stream=stream)
        for packet in old.demux(stream):
            if packet.size:
                packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, copy
                new.mux(packet)
    return path


def complaint(path):
    try:
        reader = VideoReader(path)
        list(reader)
    except InputError as error:
        return str(error)
    return reader.shortfall()


def shown(path):
    """The second at which each frame starts, and the duration."""
    with av.open(str(path)) as container:
        return [frame.time for frame in container.decode(video=0)], container.duration / 1e6


def assert_shows(frames, ticks):
    assert len(frames) == len(ticks)
    for frame, tick in zip(frames, ticks, strict=True):
        errors = [np.abs(frame - scene(other).astype(int)).mean() for other in STEADY]
        assert np.argmin(errors) == tick


KINDS = {
    'plain.mp4': dict(options=FASTSTART),
    'index last.mov': {},
    'long sound.mp4': dict(sound='aac', options=FASTSTART),
    'fragments.mp4': dict(options=FRAGMENTS),
    'variable.mp4': dict(ticks=PAUSING, options=FASTSTART, bf='0'),
    'variable.mkv': dict(ticks=PAUSING),
    'long sound.mkv': dict(sound='aac'),
    'variable.webm': dict(codec='libvpx', ticks=PAUSING),
    'live.webm': dict(codec='libvpx', options=dict(live='1')),
    'plain.ts': {},
    'long sound.ts': dict(sound='aac'),
    'camcorder.m2ts': {},
    'dropped.avi': dict(codec='mjpeg', ticks=PAUSING),
    'reordered.avi': {},
    'plain.mpg': dict(codec='mpeg2video'),
    'plain.wmv': dict(codec='wmv2', options=dict(packet_size='512')),
}


@pytest.mark.parametrize('name', KINDS)
def test_a_whole_file_is_read_and_written_with_its_timing(tmp_path, name):
    reader, ticks = VideoReader(make(tmp_path / name, **KINDS[name])), KINDS[name].get('ticks')
    ticks, frames = ticks or STEADY, []
    with (
        video_writer(tmp_path / 'timed.mp4', reader.fps, reader.times) as timed,
        video_writer(tmp_path / 'even.mp4', reader.fps) as even,
    ):
        for frame in reader:
            frames.append(frame)
            timed(frame)
            even(frame)
    assert reader.shortfall() is None
    assert reader.length == len(ticks)
    assert_shows(frames, ticks)
    assert_shows(read_video(tmp_path / 'timed.mp4'), ticks)
    times, duration = shown(tmp_path / 'timed.mp4')
    assert times == pytest.approx(np.divide(ticks, 10), abs=1e-3)
    assert [duration, shown(tmp_path / 'even.mp4')[1]] == pytest.approx([3, 3], abs=2e-3)


@pytest.mark.parametrize('name', KINDS)
def test_a_cut_or_damaged_file_is_named(tmp_path, name):
    path = make(tmp_path / name, **KINDS[name])
    data = path.read_bytes()
    half = len(data) // 2 + 1
    hole = data[:half] + bytes(half // 2) + data[half + half // 2 :]
    for broken in (data[:half], data[:-5], data[:half].ljust(len(data), b'\0'), hole):
        path.write_bytes(broken)
        assert str(complaint(path)).startswith(f'{path}: ')


@pytest.mark.parametrize(
    ('name', 'junk'),
    [('plain.mp4', b'\0\0'), ('variable.mkv', b'\0\0'), ('dropped.avi', b'\xff\0')],
)
def test_one_broken_frame_is_named_and_the_later_ones_are_read(tmp_path, name, junk):
    path = make(tmp_path / name, **KINDS[name])
    with av.open(str(path)) as container:
        first = bytes(next(container.demux(video=0)))
    path.write_bytes(path.read_bytes().replace(first, first[:-300] + junk * 150))
    reader = VideoReader(path)
    assert_shows(list(reader)[-1:], [29])
    assert 'some frames are broken' in reader.shortfall()


@pytest.mark.parametrize('open_gop', [0, 1])
def test_a_trim_without_encoding_is_whole(tmp_path, open_gop):
    settings = {'x264-params': f'open-gop={open_gop}:b-adapt=0'}
    path = trim(make(tmp_path / 'all.mp4', **settings), tmp_path / 'trim.mp4', Fraction(17, 10))
    reader = VideoReader(path)
    assert_shows(list(reader), range(17, 30))
    assert (reader.shortfall(), reader.length, reader.fps) == (None, 13, pytest.approx(10))


def test_joined_streams_play_one_after_the_other(tmp_path):
    path = make(tmp_path / 'a.ts')
    path.write_bytes(path.read_bytes() * 2)
    reader = VideoReader(path)
    assert_shows(list(reader), [*STEADY, *STEADY])
    assert reader.shortfall() is None
    assert reader.times == pytest.approx(np.arange(61) / 10)


def test_a_camera_may_append_data_of_its_own(tmp_path):
    path = make(tmp_path / 'a.mp4')
    path.write_bytes(path.read_bytes() + bytes(range(200, 256)))
    assert complaint(path) is None


@pytest.mark.parametrize(
    ('matrix', 'upright'),
    [
        ((0, 1, -1, 0), lambda image: np.rot90(image, -1)),  # A phone held upright.
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda image: np.rot90(image, 2)),
        ((-1, 0, 0, 1), np.fliplr),
    ],
)
def test_frames_are_turned_upright(tmp_path, matrix, upright):
    path = make(tmp_path / 'a.mp4', ticks=range(3))
    stored, data = list(VideoReader(path)), bytearray(path.read_bytes())
    start = data.index(b'tkhd') + 44
    data[start : start + 20] = (np.insert(matrix, 2, 0) << 16).astype('>i4').tobytes()
    path.write_bytes(data)
    np.testing.assert_array_equal(list(VideoReader(path)), list(map(upright, stored)))


@pytest.mark.parametrize(
    'text',
    [
        'ffconcat version 1.0\nfile other.ts\n',
        '#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nother.ts\n#EXT-X-ENDLIST\n',
        '',
    ],
)
def test_a_list_of_other_files_is_no_video(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    make(tmp_path / 'other.ts')
    (tmp_path / 'list.mp4').write_text(text)
    with pytest.raises(InputError, match=r'list\.mp4: not a video'):
        VideoReader(tmp_path / 'list.mp4')


def test_sound_alone_is_no_video(tmp_path):
    with pytest.raises(InputError, match=r'a\.mp4: not a video'):
        VideoReader(make(tmp_path / 'a.mp4', ticks=(), sound='aac'))


def test_the_output_is_what_browsers_play(tmp_path):
    path = tmp_path / 'a.mp4'
    with video_writer(path, 30000 / 1001) as write:
        for _ in range(3):
            write(np.full((47, 63, 3), (30, 200, 90), np.uint8))
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.name, stream.pix_fmt) == ('h264', 'yuv420p')
        assert stream.average_rate == Fraction(30000, 1001)
    assert path.read_bytes().index(b'moov') < path.read_bytes().index(b'mdat')
    np.testing.assert_allclose(read_video(path), np.full((3, 48, 64, 3), (30, 200, 90)), atol=4)


@pytest.mark.parametrize('share', [0, 0.5, 0.999])
def test_a_full_disk_is_an_error_and_keeps_the_earlier_file(tmp_path, share):
    resource, path = pytest.importorskip('resource'), tmp_path / 'a.mp4'

    def write_all():
        with video_writer(path, 10) as write:
            for tick in STEADY:
                write(scene(tick))

    write_all()
    earlier, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(InputError, match=rf'a\.mp4: .*{os.strerror(errno.EFBIG)}'):
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * len(earlier)), limits[1]))
        try:
            write_all()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [earlier]


def test_predict_takes_a_variable_rate_with_longer_sound(predict, tmp_path):
    assert predict(make(tmp_path / 'a.mkv', ticks=PAUSING, sound='aac')) == 0
    assert len(saved_detections(tmp_path / 'out' / 'predictions.json')) == len(PAUSING)
    assert shown(tmp_path / 'out' / 'predictions.mp4')[1] == pytest.approx(3, abs=2e-3)
