"""Small videos for tests, and ways to look at them."""

import av
import cv2
import numpy as np

STEADY, PAUSING = range(30), [*range(10), 14, 21, 22, 29]  # Tenths of a second.
FASTSTART, FRAGMENTS = dict(movflags='faststart'), dict(movflags='frag_keyframe+empty_moov')
TEXTURE = cv2.resize(np.random.default_rng(0).integers(0, 256, (12, 32, 3), np.uint8), (128, 48))


def read_video(path):
    capture, frames = cv2.VideoCapture(str(path)), []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame)
    return frames


def scene(tick):
    return TEXTURE[:, 2 * tick :][:, :64].copy()


def make(path, codec='libx264', ticks=STEADY, sound=None, options=None, format=None, **settings):
    """A panning picture, with 5 seconds of silence if `sound` names a codec."""
    with av.open(str(path), 'w', format, options or {}) as container:
        stream = container.add_stream(codec, 10, {'g': '10', **settings}, width=64, height=48)
        stream.codec_context.pix_fmt = 'yuvj420p' if codec == 'mjpeg' else 'yuv420p'
        if codec == 'libx265':
            stream.codec_context.options = {
                'x265-params': 'log-level=none:keyint=10:b-adapt=0:pools=none'
            }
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


def shown(path):
    """The second at which each frame starts, and the duration."""
    with av.open(str(path)) as container:
        return [frame.time for frame in container.decode(video=0)], container.duration / 1e6


def assert_shows(frames, ticks):
    assert len(frames) == len(ticks)
    for frame, tick in zip(frames, ticks, strict=True):
        errors = [np.abs(frame - scene(other).astype(int)).mean() for other in STEADY]
        assert np.argmin(errors) == tick
