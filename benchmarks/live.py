"""Run `predict.py` on an RTSP stream whose server restarts, and measure its lag and its memory.

    python -m benchmarks.live street --minutes 10

It needs Linux and `mediamtx`, which listens on loopback only. Other options go to `predict.py`.
"""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import av
import numpy as np

FPS, BITS, SIZE, OUTAGE = 25, 16, (320, 240), 5
LOGIN = 'camera:not-for-logs'
SERVER = """
logLevel: error
rtspAddress: {host}
rtspTransports: [tcp]
rtmp: false
hls: false
webrtc: false
srt: false
authInternalUsers:
  - {{user: {user}, pass: {password}, permissions: [{{action: publish}}, {{action: read}}]}}
paths: {{door: {{}}}}
"""


def numbered(number: int, width: int, height: int) -> np.ndarray:
    """A frame that shows its number in binary, as black and white bars."""
    bars = 255 * (number >> np.arange(BITS) & 1).astype(np.uint8)
    return np.tile(np.repeat(bars, width // BITS)[None, :, None], (height, 1, 3))


def number_of(image: np.ndarray) -> int:
    """The inverse of `numbered`, also with outlines drawn on the frame."""
    bars = np.median(image.reshape(len(image), BITS, -1), axis=(0, 2))
    return int((bars > 128) @ (1 << np.arange(BITS)))


def publish(url: str, start: float, done: threading.Event) -> None:
    """Send frame N at N / FPS seconds after `start`, whenever the server is there."""
    options = dict(preset='ultrafast', tune='zerolatency', g=str(FPS), threads='1')
    while not done.wait(0.2):
        with suppress(av.FFmpegError), av.open(url, 'w', 'rtsp', dict(rtsp_transport='tcp')) as out:
            stream = out.add_stream('libx264', FPS, options, width=SIZE[0], height=SIZE[1])
            number = first = int((time.monotonic() - start) * FPS)
            while not done.wait(start + number / FPS - time.monotonic()):
                frame = av.VideoFrame.from_ndarray(numbered(number, *SIZE), format='bgr24')
                frame.pts, number = number - first, number + 1
                out.mux(stream.encode(frame))


def follow(log: Path, run: subprocess.Popen, until: float, seen: list[tuple[float, float]]) -> None:
    """Note when each further line of the log appears, and the run's megabytes at that time."""
    with log.open('rb') as file:
        lines = -1  # The first is no frame's.
        while time.monotonic() < until and run.poll() is None:
            lines += file.read().count(b'\n')
            if lines > len(seen):
                pages = int(Path(f'/proc/{run.pid}/statm').read_text().split()[1])
                seen += [(time.monotonic(), pages * 4096 / 1e6)] * (lines - len(seen))
            time.sleep(0.005)


def report(out: Path, seen: list[tuple[float, float]], start: float) -> None:
    with av.open(str(out / 'predictions.mp4')) as video:
        numbers = [number_of(frame.to_ndarray(format='bgr24')) for frame in video.decode(video=0)]
    saved = json.loads((out / 'predictions.json').read_text())
    made = np.array(numbers) / FPS
    drift = np.array([image['time'] for image in saved['images']]) - made
    appeared, megabytes = np.transpose(seen)
    lag, work = appeared - start - made[: len(seen)], np.diff(appeared, prepend=np.nan)
    print('| Minute | Frames | Work, s | Lag, s | Lag, 95th percentile | Memory, MB |')
    print('|---|---|---|---|---|---|')
    minutes = ((appeared - appeared[0]) // 60).astype(int)
    rows = {str(minute + 1): minutes == minute for minute in np.unique(minutes)}
    for name, own in (rows | {'All': minutes >= 0}).items():
        print(
            f'| {name} | {own.sum()} | {np.nanmedian(work[own]):.2f} | {np.median(lag[own]):.2f} '
            f'| {np.percentile(lag[own], 95):.2f} | {np.median(megabytes[own]):.0f} |'
        )
    print(f'Lag is under twice the work for {np.mean((lag < 2 * work)[1:]):.1%} of the frames.')
    print(f"`time` is within {np.abs(drift - np.median(drift)).max():.2f} s of the camera's clock.")
    print(f'The longest wait for a result was {np.nanmax(work):.1f} s, with {OUTAGE} s of outage.')
    print({key: saved['info'][key] for key in ('stream', 'dropped', 'reconnects')})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('model')
    parser.add_argument('--minutes', type=float, default=10, help='at most 40')
    args, options = parser.parse_known_args()
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        host = f'127.0.0.1:{probe.getsockname()[1]}'
    url, (user, password) = f'rtsp://{LOGIN}@{host}/door', LOGIN.split(':')
    with tempfile.TemporaryDirectory() as scratch:
        config, out = Path(scratch, 'mediamtx.yml'), Path(scratch, 'out')
        config.write_text(SERVER.format(host=host, user=user, password=password))
        server = subprocess.Popen(['mediamtx', config], cwd=scratch)
        start, done, log = time.monotonic(), threading.Event(), out / 'predictions.jsonl'
        camera = threading.Thread(target=publish, args=(url, start, done))
        camera.start()
        time.sleep(3)
        tool = Path(__file__).parents[1] / 'tools' / 'predict.py'
        run = subprocess.Popen([sys.executable, tool, args.model, url, '--out-dir', out, *options])
        seen: list[tuple[float, float]] = []
        try:
            while not log.exists() and run.poll() is None:
                time.sleep(0.005)
            half = time.monotonic() + args.minutes * 30
            follow(log, run, half, seen)
            server.kill()
            follow(log, run, half + OUTAGE, seen)
            server.wait()
            server = subprocess.Popen(['mediamtx', config], cwd=scratch)
            follow(log, run, half + args.minutes * 30, seen)
        finally:
            done.set()
            for process in (run, server):
                process.terminate()
                process.wait()
            camera.join()
        report(out, seen, start)
        if any(password.encode() in path.read_bytes() for path in out.iterdir()):
            sys.exit('the password is in a file')


if __name__ == '__main__':
    main()
