"""A whole run on an RTSP camera that restarts."""

import json
import time
from contextlib import closing

import blobs
import numpy as np
import pytest
from clips import read_video
from streaming import FPS, Camera, number_of

from mmcrrs.apis import run_prediction

WORK = 10  # In frames of the camera.


def test_a_slow_model_keeps_up_across_a_restart(tmp_path, caplog):
    numbers, ages = [], []

    def slow_stage(result):
        if len(numbers) == 12:
            raise KeyboardInterrupt
        numbers.append(number_of(result.frame.pixels))
        ages.append(camera.now() - numbers[-1])
        camera.state = 'off' if len(numbers) == 4 else 'on'
        time.sleep(WORK / FPS)
        camera.state = 'on'
        return result

    with closing(Camera()) as camera, pytest.raises(KeyboardInterrupt):
        camera.login = 'admin:hunter2'
        url = f'rtsp://{camera.login}@{camera.host}/door'
        run_prediction(blobs.inferencer(), url, tmp_path, stages=[slow_stage])

    assert np.median(ages[6:]) < WORK  # Frame by frame, it would be 70 by now.
    saved = json.loads((tmp_path / 'predictions.json').read_text())
    assert [number_of(frame) for frame in read_video(tmp_path / 'predictions.mp4')] == numbers
    times = np.subtract(numbers, numbers[0]) / FPS
    assert [image['time'] for image in saved['images']] == pytest.approx(times, abs=0.5)
    assert saved['info']['reconnects'] == 1 and saved['info']['dropped'] > 5 * WORK
    assert f'rtsp://{camera.host}/door: reconnected' in caplog.text
    files = b''.join(path.read_bytes() for path in tmp_path.iterdir())
    assert b'hunter2' not in files + caplog.text.encode()
