import _thread
import logging
import os
import socket
import threading
import time
import traceback
from contextlib import closing
from itertools import islice

import av
import cv2
import numpy as np
import pytest
from clips import FASTSTART, STEADY, assert_shows, make
from streaming import FPS, Camera, number_of, numbered

from mmcrrs.errors import InputError
from mmcrrs.inference.video import LiveReader, feeds, live
from mmcrrs.inference.video.display import Display

URLS = ['rtsp://{}/door', 'http://{}/mjpeg', 'http://{}/ts']


@pytest.fixture
def camera(monkeypatch):
    monkeypatch.delenv('http_proxy', raising=False)
    monkeypatch.setattr(live, 'FIRST_PAUSE', 0.02)
    with closing(Camera()) as camera:
        yield camera


def later(seconds, action):
    threading.Timer(seconds, action).start()


def wait_until(done):
    deadline = time.monotonic() + 20
    while not done():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def answer(body, sized=True):
    return b'HTTP/1.0 200 OK\r\n' + b'Content-Length: %d\r\n' % len(body) * sized + b'\r\n' + body


@pytest.mark.parametrize('url', URLS)
def test_a_slow_reader_gets_the_newest_frame_and_the_rest_are_counted(camera, monkeypatch, url):
    converted, convert = [], Display.__call__
    monkeypatch.setattr(Display, '__call__', lambda *both: converted.append(1) or convert(*both))
    with closing(LiveReader(url.format(camera.host), print)) as reader:
        frames, numbers = reader.frames(), []
        for image, _ in islice(frames, 3):
            numbers.append(number_of(image))
            wait_until(lambda: reader.dropped >= 10 * len(numbers))
        camera.state = 'silent'
        time.sleep(0.3)
        numbers.append(number_of(next(frames)[0]))
    assert numbers == sorted(set(numbers)) and numbers[-1] - numbers[0] > 30
    assert reader.dropped == numbers[-1] - numbers[0] - 3
    assert len(converted) == 4


@pytest.mark.parametrize(
    ('url', 'fault'), [(URLS[0], 'off'), (URLS[0], 'silent'), (URLS[1], 'off')]
)
def test_it_reconnects_and_its_time_goes_on(camera, monkeypatch, url, fault):
    monkeypatch.setattr(feeds, 'TIMEOUT', 1.0)
    said, seen = [], []

    def say(line):
        said.append(line)
        later(0.5, lambda: setattr(camera, 'state', 'on'))

    reader = LiveReader(url := url.format(camera.host), say)
    for image, seconds in reader.frames():
        seen.append((number_of(image) / FPS, seconds))
        if len(seen) == 5:
            camera.state = fault
        if reader.reconnects and seconds > 0.5:
            break
    true, told = np.transpose(seen)
    assert told[0] == 0 and (np.diff(told) > 0).all()
    assert told[-1] > 0.5 and told == pytest.approx(true - true[0], abs=0.45)
    assert reader.reconnects == 1
    assert [line.startswith(f'{url}: ') for line in said] == [True, True]
    assert said[0].endswith('; reconnecting') and 'reconnected after' in said[1]


def test_lag_stays_bounded_when_even_decoding_is_too_slow(camera, monkeypatch):
    put = live._Slot.put
    monkeypatch.setattr(live._Slot, 'put', lambda *both: (time.sleep(5 / FPS), put(*both)))
    reader = LiveReader(f'rtsp://{camera.host}/door', print)
    numbers = [number_of(image) for image, _ in islice(reader.frames(), 15)]
    assert numbers[-1] - numbers[0] > 3 * len(numbers)  # Frame by frame, it would be 1 times.


@pytest.mark.parametrize('url', URLS[:2])
def test_closing_ends_the_frames_of_a_silent_camera(camera, url):
    reader, started = LiveReader(url.format(camera.host), print), time.monotonic()
    camera.state = 'silent'
    later(0.2, reader.close)
    list(reader.frames())
    assert time.monotonic() - started < feeds.TIMEOUT / 2


def test_ctrl_c_ends_the_wait_for_a_connection(camera):
    camera.state, started = 'silent', time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        later(0.2, _thread.interrupt_main)
        LiveReader(f'rtsp://{camera.host}/door', print)
    assert time.monotonic() - started < feeds.TIMEOUT / 2


@pytest.mark.parametrize('url', URLS[:2])
@pytest.mark.parametrize(
    ('typed', 'meant'),
    [('p@ss:w/r#d?', 'p@ss:w/r#d?'), ('a%40b%2Fc', 'a@b/c'), ('5/ü+ %', '5/ü+ %')],
)
def test_a_password_may_hold_any_character(camera, url, typed, meant):
    camera.login = f'admin:{meant}'
    with closing(LiveReader(url.format(f'admin:{typed}@{camera.host}'), print)) as reader:
        assert reader.name == url.format(camera.host)
        assert next(reader.frames())[0].shape == (32, 128, 3)


@pytest.mark.parametrize('url', URLS[:2])
@pytest.mark.parametrize('cause', ['Unauthorized', 'refused', 'no answer'])
def test_a_first_failure_gives_its_cause_and_no_password(
    camera, monkeypatch, capfd, caplog, url, cause
):
    monkeypatch.setattr(feeds, 'TIMEOUT', 0.3 if cause == 'no answer' else 10)
    camera.login, camera.state = 'admin:right', 'silent' if cause == 'no answer' else 'on'
    caplog.set_level(logging.DEBUG, 'libav')
    with socket.socket() as unused:
        unused.bind(('127.0.0.1', 0))
        host = f'127.0.0.1:{unused.getsockname()[1]}' if cause == 'refused' else camera.host
        av.logging.set_level(av.logging.TRACE)
        try:
            with pytest.raises(InputError, match=f'^{url.format(host)}: .*{cause}') as caught:
                LiveReader(url.format(f'admin:hunter2@{host}') + '?token=hunter2', print)
        finally:
            av.logging.set_level(None)
    ours = caught.tb.tb_next
    told = traceback.TracebackException(caught.type, caught.value, ours, capture_locals=True)
    assert caught.value.__context__ is None
    assert 'hunter2' not in ''.join([*told.format(), *capfd.readouterr(), caplog.text])


@pytest.mark.parametrize(
    ('name', 'options', 'sized'),
    [('a.mp4', {}, True), ('a.mp4', FASTSTART, False), ('a.mkv', {}, False), ('a.ts', {}, True)],
)
def test_the_url_of_a_file_gives_every_frame_once(camera, tmp_path, name, options, sized):
    path = make(tmp_path / name, sound='aac', options=options)
    camera.files['/clip'] = answer(path.read_bytes(), sized)
    reader = LiveReader(f'http://{camera.host}/clip', print)
    frames, times = zip(*reader.frames(), strict=True)
    assert_shows(frames, STEADY)
    assert times == pytest.approx(np.divide(STEADY, 10), abs=1e-3)
    assert (reader.length, reader.dropped, reader.shortfall()) == (30, 0, None)
    assert not os.path.exists(reader._folder.name)


@pytest.mark.parametrize('target', ['{path}', 'file://{path}', 'http://{host}/other.ts'])
@pytest.mark.parametrize(
    'text',
    [
        'ffconcat version 1.0\nfile {}\n',
        '#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{}\n#EXT-X-ENDLIST\n',
    ],
)
def test_a_playlist_opens_nothing_else(camera, tmp_path, text, target):
    path = make(tmp_path / 'other.ts')
    camera.files['/other.ts'] = answer(path.read_bytes())
    camera.files['/a.m3u8'] = answer(
        text.format(target.format(path=path, host=camera.host)).encode()
    )
    with pytest.raises(InputError, match='no video, or a playlist'):
        LiveReader(f'http://{camera.host}/a.m3u8', print)
    assert camera.asked == ['/a.m3u8']


def test_a_redirection_opens_no_local_file(camera, tmp_path):
    path = make(tmp_path / 'private.ts')
    camera.files['/a'] = f'HTTP/1.0 302 Found\r\nLocation: file://{path}\r\n\r\n'.encode()
    with pytest.raises(InputError, match='cannot read it'):
        LiveReader(f'http://{camera.host}/a', print)


class Webcam:
    """Stands for OpenCV's capture: camera 2 is there, and is unplugged after each 20 frames."""

    grabbed = retrieved = 0

    def __init__(self, index):
        self.isOpened, self.left = lambda: index == 2, 20
        self.get, self.release = lambda _: 30, lambda: None

    def grab(self):
        time.sleep(0.005)
        self.left -= 1
        Webcam.grabbed += self.left >= 0
        return self.left >= 0

    def retrieve(self):
        Webcam.retrieved += 1
        return True, numbered(Webcam.grabbed)


def test_a_camera_by_its_index(camera, monkeypatch):
    monkeypatch.setattr(cv2, 'VideoCapture', Webcam)
    with pytest.raises(InputError, match='camera 0: cannot read it: there is no such camera'):
        LiveReader(0, print)
    reader, numbers = LiveReader('2', print), []
    for image, _ in islice(reader.frames(), 4):
        numbers.append(number_of(image))
        goal = reader.dropped + 10
        wait_until(lambda: reader.dropped >= goal)  # noqa: B023
    assert (reader.name, reader.fps, Webcam.retrieved) == ('camera 2', 30, 4)
    assert min(np.diff(numbers)) >= 10 and reader.reconnects >= 1
