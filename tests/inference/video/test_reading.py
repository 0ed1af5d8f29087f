import io
import re
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from clips import FASTSTART, FRAGMENTS, PAUSING, STEADY, assert_shows, make, scene
from PIL import Image

from mmcrrs.errors import InputError
from mmcrrs.inference.video import VideoReader, is_video


def pixels(reader):
    return [image for image, _ in reader.frames()]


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
        pixels(reader)
    except InputError as error:
        return str(error)
    return reader.shortfall()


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
    'plain.asf': dict(codec='wmv2'),
    'plain.flv': {},
    'h265.mp4': dict(codec='libx265', options=FASTSTART),
}
OTHER_NAMES = {
    'bare.264': dict(format='h264'),
    'bare.h265': dict(codec='libx265', format='hevc'),
    'no ending': dict(format='matroska'),
    'misnamed.jpg': dict(format='mp4'),
}


@pytest.mark.parametrize('name', KINDS | OTHER_NAMES)
def test_a_whole_file_is_read_with_its_timing(tmp_path, name):
    settings = (KINDS | OTHER_NAMES)[name]
    path, ticks = make(tmp_path / name, **settings), settings.get('ticks', STEADY)
    assert is_video(path)
    reader = VideoReader(path)
    frames, times = zip(*reader.frames(), strict=True)
    assert (reader.shortfall(), reader.length) == (None, len(ticks))
    assert_shows(frames, ticks)
    assert times == pytest.approx(np.divide(ticks, 10), abs=1e-3)
    assert reader.fps == pytest.approx(len(ticks) / 3, rel=1e-3)
    later, later_times = zip(*reader.frames(12), strict=True)
    assert np.array_equal(later, frames[12:]) and later_times == times[12:]
    assert list(reader.frames(len(ticks))) == []


@pytest.mark.parametrize('name', KINDS)
def test_no_frame_is_lost_in_silence(tmp_path, name):
    path = make(tmp_path / name, **KINDS[name])
    data, whole = path.read_bytes(), pixels(VideoReader(path))
    half = len(data) // 2 + 1
    # FFmpeg looks through 64 kB of a TS file for its next packet before it complains.
    blank = 188 * 400 * name.endswith('ts')
    hole = data[:half] + bytes(half // 2 + blank) + data[half + half // 2 :]
    for broken in (data[:half], data[:-5], data[:half].ljust(len(data) + blank, b'\0'), hole):
        path.write_bytes(broken)
        if message := complaint(path):
            assert message.startswith(f'{path}: ')
        else:
            np.testing.assert_array_equal(pixels(VideoReader(path)), whole)


def test_a_recording_that_was_never_finished_is_a_video_with_a_cause(tmp_path):
    path = make(tmp_path / 'a.mp4')
    path.write_bytes(path.read_bytes()[:2000])
    assert is_video(path)
    assert complaint(path) == f'{path}: cut short or damaged: moov atom not found'


def test_a_recorder_may_put_a_header_of_its_own_first(tmp_path):
    path = make(tmp_path / 'export.mp4', format='vob')
    path.write_bytes(b'IMKH\1\1\0\0\2\0\0\1'.ljust(40, b'\0') + path.read_bytes())
    reader = VideoReader(path)
    assert_shows(pixels(reader), STEADY)
    assert reader.shortfall() is None


def dhav(packets):
    """Dahua's container: each frame between a header with its date and a trailer with its size."""
    date = 24 << 26 | 1 << 22 | 1 << 17
    for number, packet in enumerate(packets):
        extras = bytes([0x80, 0, 64 // 8, 48 // 8, 0x81, 0, 8, 10])  # Its size, H.264 and its rate.
        size = (24 + len(extras) + packet.size + 8).to_bytes(4, 'little')
        yield b'DHAV' + bytes([0xFD if packet.is_keyframe else 0xFC, 0, 0, 0])
        yield number.to_bytes(4, 'little') + size + (date + number // 10).to_bytes(4, 'little')
        yield (100 * number).to_bytes(2, 'little') + bytes([len(extras), 0]) + extras
        yield bytes(packet) + b'dhav' + size


def test_a_dahua_file(tmp_path):
    with av.open(str(make(tmp_path / 'a.h264', bf='0'))) as bare:
        (path := tmp_path / 'a.dav').write_bytes(b''.join(dhav(p for p in bare.demux() if p.size)))
    reader = VideoReader(path)
    frames, times = zip(*reader.frames(), strict=True)
    assert_shows(frames, STEADY)
    assert times == pytest.approx(np.divide(STEADY, 10), abs=1e-3)
    assert (reader.shortfall(), reader.fps) == (None, pytest.approx(10))


@pytest.mark.parametrize('codec', ['libx264', 'libx265'])
@pytest.mark.parametrize('name', ['late.ts', 'late.mp4', 'late.mkv', 'late.mpg', 'late.bare'])
def test_a_recording_may_start_between_key_frames(tmp_path, codec, name):
    source, path = make(tmp_path / 'all.ts', codec), tmp_path / name
    bare = {'libx264': 'h264', 'libx265': 'hevc'}[codec] if name.endswith('bare') else None
    with av.open(str(source)) as old, av.open(str(path), 'w', bare) as new:
        copy = new.add_stream_from_template(old.streams.video[0])
        for packet in [packet for packet in old.demux() if packet.size][3:]:
            packet.stream = copy
            new.mux(packet)
    reader = VideoReader(path)
    assert_shows(pixels(reader), range(10, 30))
    assert reader.shortfall() is None


def test_a_bare_stream_may_start_megabytes_before_a_key_frame(tmp_path):
    with av.open(str(make(tmp_path / 'all.h264'))) as bare:
        packets = [bytes(packet) for packet in bare.demux() if packet.size]
    large = b''.join(packet + b'\xaa' * 300_000 for packet in packets[3:10])
    (path := tmp_path / 'late.264').write_bytes(large + b''.join(packets[10:]))
    assert_shows(pixels(reader := VideoReader(path)), range(10, 30))
    assert is_video(path) and reader.shortfall() is None


def test_a_camera_may_add_malformed_notes(tmp_path):
    path, before_a_key_frame = make(tmp_path / 'a.hevc', 'libx265'), b'(?=\0\0\1[\\x28\\x2a]\1)'
    data, count = re.subn(before_a_key_frame, b'\0\0\1\x4e\1\xe5\x40short\x80', path.read_bytes())
    path.write_bytes(data)
    assert_shows(pixels(reader := VideoReader(path)), STEADY)
    assert (count, reader.shortfall()) == (3, None)


@pytest.mark.parametrize(('shape', 'stored'), [(2, (32, 48)), (Fraction(1, 2), (64, 24))])
@pytest.mark.parametrize('name', ['a.mp4', 'a.mkv', 'a.h264'])
def test_pixels_that_are_not_square_come_as_they_are_displayed(tmp_path, name, shape, stored):
    with av.open(str(tmp_path / name), 'w') as container:
        stream = container.add_stream('libx264', 10, width=stored[0], height=stored[1])
        stream.codec_context.sample_aspect_ratio = Fraction(shape)
        frame = av.VideoFrame.from_ndarray(cv2.resize(scene(5), stored), format='bgr24')
        container.mux([*stream.encode(frame), *stream.encode()])
    assert_shows(pixels(VideoReader(tmp_path / name)), [5])


def test_each_frame_has_its_own_size(tmp_path):
    with av.open(data := io.BytesIO(), 'w', 'h264') as container:
        stream = container.add_stream('libx264', 10, width=128, height=80)
        frame = av.VideoFrame.from_ndarray(np.full((80, 128, 3), 99, np.uint8), format='bgr24')
        container.mux([*stream.encode(frame), *stream.encode()])
    path = make(tmp_path / 'a.h264', ticks=range(2))
    path.write_bytes(path.read_bytes() + data.getvalue() + path.read_bytes())
    frames = pixels(reader := VideoReader(path))
    assert_shows(frames[:2] + frames[3:], [0, 1, 0, 1])
    np.testing.assert_allclose(frames[2], np.full((80, 128, 3), 99), atol=5)
    assert reader.shortfall() is None


@pytest.mark.parametrize(
    ('matrix', 'red'), [('bt709', (0.2126, 0.0722)), ('bt470bg', (0.299, 0.114))]
)
def test_colours_follow_the_stated_matrix(tmp_path, matrix, red):
    (kr, kb), (b, g, r) = red, np.array([30, 200, 90]) / 255
    y = kr * r + (1 - kr - kb) * g + kb * b
    levels = 16 + 219 * y, 128 + 112 * (b - y) / (1 - kb), 128 + 112 * (r - y) / (1 - kr)
    planes = np.repeat(np.round(levels), [64 * 48, 32 * 24, 32 * 24]).astype(np.uint8)
    with av.open(str(tmp_path / 'a.mp4'), 'w') as container:
        options = {'x264-params': f'colormatrix={matrix}'}
        stream = container.add_stream('libx264', 10, options, width=64, height=48)
        frame = av.VideoFrame.from_ndarray(planes.reshape(72, 64), format='yuv420p')
        container.mux([*stream.encode(frame), *stream.encode()])
    (image,) = pixels(VideoReader(tmp_path / 'a.mp4'))
    np.testing.assert_allclose(image[24, 32], (30, 200, 90), atol=4)


def test_a_title_in_any_encoding(tmp_path):
    with av.open(str(path := tmp_path / 'a.avi'), 'w') as container:
        container.metadata['title'] = 'Strasse'
        stream = container.add_stream('mpeg4', 10, width=64, height=48)
        container.mux(
            [*stream.encode(av.VideoFrame.from_ndarray(scene(0), 'bgr24')), *stream.encode()]
        )
    path.write_bytes(path.read_bytes().replace(b'Strasse', 'Straße '.encode('latin-1')))
    assert_shows(pixels(VideoReader(path)), [0])


def test_only_moving_pictures_are_videos(tmp_path):
    pictures = [Image.fromarray(scene(tick)) for tick in range(2)]
    for kind in ('jpeg', 'png', 'bmp', 'tiff', 'webp', 'gif'):
        pictures[0].save(tmp_path / f'{kind}.mp4', kind)
    pictures[0].save(tmp_path / 'with a preview.jpg', 'mpo', save_all=True, append_images=pictures)
    (tmp_path / 'notes.avi').write_text('Filmed on Monday.\n' * 200)
    assert not any(map(is_video, [*tmp_path.iterdir(), tmp_path, tmp_path / 'missing.mp4']))
    path = make(tmp_path / 'camera.mjpeg', 'mjpeg')
    assert is_video(path)
    assert_shows(pixels(VideoReader(path)), STEADY)


@pytest.mark.parametrize(
    ('name', 'junk'),
    [
        ('plain.mp4', b'\0\0'),
        ('variable.mkv', b'\0\0'),
        ('dropped.avi', b'\xff\0'),
    ],
)
def test_one_broken_frame_is_named_and_the_later_ones_are_read(tmp_path, name, junk):
    path = make(tmp_path / name, **KINDS[name])
    with av.open(str(path)) as container:
        first = bytes(next(container.demux(video=0)))
    path.write_bytes(path.read_bytes().replace(first, first[:-300] + junk * 150))
    reader = VideoReader(path)
    assert_shows(pixels(reader)[-1:], [29])
    assert 'some frames are broken' in reader.shortfall()


@pytest.mark.parametrize('open_gop', [0, 1])
def test_a_trim_without_encoding_is_whole(tmp_path, open_gop):
    settings = {'x264-params': f'open-gop={open_gop}:b-adapt=0'}
    path = trim(make(tmp_path / 'all.mp4', **settings), tmp_path / 'trim.mp4', Fraction(17, 10))
    reader = VideoReader(path)
    assert_shows(pixels(reader), range(17, 30))
    assert (reader.shortfall(), reader.length, reader.fps) == (None, 13, pytest.approx(10))


def test_joined_streams_play_one_after_the_other(tmp_path):
    path = make(tmp_path / 'a.ts')
    path.write_bytes(path.read_bytes() * 2)
    reader = VideoReader(path)
    assert_shows(pixels(reader), [*STEADY, *STEADY])
    assert reader.shortfall() is None
    assert [time for _, time in reader.frames()] == pytest.approx(np.arange(60) / 10)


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
    stored, data = pixels(VideoReader(path)), bytearray(path.read_bytes())
    start = data.index(b'tkhd') + 44
    data[start : start + 20] = (np.insert(matrix, 2, 0) << 16).astype('>i4').tobytes()
    path.write_bytes(data)
    np.testing.assert_array_equal(pixels(VideoReader(path)), list(map(upright, stored)))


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
    assert not is_video(tmp_path / 'list.mp4')


def test_sound_alone_is_no_video(tmp_path):
    with pytest.raises(InputError, match=r'a\.mp4: not a video'):
        VideoReader(make(tmp_path / 'a.mp4', ticks=(), sound='aac'))
