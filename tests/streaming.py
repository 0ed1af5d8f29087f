"""Cameras on this machine's loopback, whose frames carry their number as a row of bars."""

import base64
import re
import socketserver
import struct
import threading
import time
from contextlib import suppress
from types import SimpleNamespace

import av
import numpy as np

BITS, FPS = 16, 50


def numbered(number, width=128, height=32):
    bars = 255 * (number >> np.arange(BITS) & 1).astype(np.uint8)
    return np.tile(np.repeat(bars, width // BITS)[None, :, None], (height, 1, 3))


def number_of(image):
    width = image.shape[1] // BITS
    return int((image[4, width // 2 :: width, 1] > 128) @ (1 << np.arange(BITS)))


class Camera(socketserver.ThreadingTCPServer):
    """Serves H.264 over RTSP, or over HTTP as MJPEG (`/mjpeg`), TS (`/ts`) or one of `files`.

    Frame N is made N / FPS seconds after `started`, whoever is listening.

    Attributes:
        state: 'on'; 'off', which hangs up; or 'silent', which keeps the connection.
        login: `user:password`, if one is needed.
        files: the whole answer, by path.
        asked: the paths that were asked for.
    """

    daemon_threads, block_on_close = True, False

    def __init__(self):
        super().__init__(('127.0.0.1', 0), _Visit)
        self.host, self.started = f'127.0.0.1:{self.server_address[1]}', time.monotonic()
        self.state, self.login, self.files, self.asked = 'on', None, {}, []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def now(self):
        """The number of the newest frame."""
        return int((time.monotonic() - self.started) * FPS)

    def close(self):
        self.state = 'off'
        self.shutdown()
        self.server_close()

    def frames(self):
        first = number = self.now()
        while self.state != 'off':
            number += 1
            time.sleep(max(self.started + number / FPS - time.monotonic(), 0))
            while self.state == 'silent':
                time.sleep(0.02)
                number = self.now()
            frame = av.VideoFrame.from_ndarray(numbered(number), format='bgr24')
            frame.pts = number - first
            yield frame


class _Visit(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        camera = self.server
        with suppress(OSError, av.FFmpegError):
            while (line := self.rfile.readline().decode()) and camera.state != 'off':
                method, path, protocol = line.split()
                head = b''.join(iter(lambda: self.rfile.readline().strip(b'\r'), b'\n')).decode()
                camera.asked.append(path)
                while camera.state == 'silent':
                    time.sleep(0.02)
                self.protocol, self.count = protocol, ''.join(re.findall(r'CSeq: \d+\r\n', head))
                if camera.login and base64.b64encode(camera.login.encode()).decode() not in head:
                    self.answer('401 Unauthorized', 'WWW-Authenticate: Basic realm="camera"')
                    if method == 'GET':
                        return
                elif method == 'GET':
                    return self.http(path.partition('?')[0])
                else:
                    self.rtsp(method)

    def answer(self, status, *head, body=''):
        head += (f'Content-Length: {len(body)}',) * bool(body)
        lines = ''.join(f'{line}\r\n' for line in head)
        self.wfile.write(f'{self.protocol} {status}\r\n{self.count}{lines}\r\n{body}'.encode())

    def http(self, path):
        if path in self.server.files:
            self.wfile.write(self.server.files[path])
        elif path == '/mjpeg':
            self.answer('200 OK', 'Content-Type: multipart/x-mixed-replace;boundary=ffmpeg')
            self.send('mpjpeg', 'mjpeg', self.wfile.write)
        elif path == '/ts':
            self.answer('200 OK')
            self.send('mpegts', 'libx264', self.wfile.write)
        else:
            self.answer('404 Not Found')

    def rtsp(self, method):
        if method == 'DESCRIBE':
            lines = 'v=0', 's=camera', 'm=video 0 RTP/AVP 96', 'a=rtpmap:96 H264/90000'
            self.answer('200 OK', 'Content-Type: application/sdp', body='\r\n'.join(lines) + '\r\n')
            return
        self.answer('200 OK', 'Session: 1', 'Transport: RTP/AVP/TCP;unicast;interleaved=0-1')
        if method == 'PLAY':
            self.send('rtp', 'libx264', self.interleave)
            raise ConnectionAbortedError

    def interleave(self, packet):
        is_report = packet[1] == 200
        self.wfile.write(struct.pack('>cBH', b'$', is_report, len(packet)) + packet)

    def send(self, kind, codec, write):
        with av.open(SimpleNamespace(write=write), 'w', kind, dict(flush_packets='1')) as container:
            options = dict(tune='zerolatency', preset='ultrafast', g='5') if '264' in codec else {}
            stream = container.add_stream(codec, FPS, options, width=128, height=32)
            stream.codec_context.pix_fmt = 'yuv420p' if options else 'yuvj420p'
            stream.codec_context.thread_count = 1
            for frame in self.server.frames():
                container.mux(stream.encode(frame))
