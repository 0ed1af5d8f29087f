"""Decoding a file's packets, so that damage is noticed and a camera's harmless faults are not."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...pixels import MAX_IMAGE_PIXELS

if TYPE_CHECKING:
    import av

# These mark a frame in which they paint over damage. Other decoders must be told to fail on it,
# and these would then fail on the first frames of a clean trim too.
_MARKING_CODECS = ('h264', 'mpeg1video', 'mpeg2video')
# H.265's decoder would then also fail on the malformed notes (SEI) that cameras add to frames.
_WITHOUT_NOTES = 'hevc_mp4toannexb,filter_units=remove_types=39|40'


class Decoder:
    """Gives every frame that can be decoded, also after a broken one.

    Attributes:
        damaged: whether a frame was broken.
    """

    def __init__(self, stream: 'av.VideoStream') -> None:
        from av.bitstream import BitStreamFilterContext

        self.damaged = self._begun = self._has_given = False
        self._codec = codec = stream.codec_context
        checks = 'crccheck' if codec.name in _MARKING_CODECS else 'crccheck+explode'
        codec.options = dict(err_detect=checks, max_pixels=str(MAX_IMAGE_PIXELS))
        codec.thread_count = 1  # Threads lose the errors of the last frames.
        self._filter = None
        if codec.name == 'hevc':
            self._filter = BitStreamFilterContext(_WITHOUT_NOTES, stream)
            if not (codec.extradata or b'').startswith((b'\0\0\1', b'\0\0\0\1')):
                codec.extradata = None  # The filter moves MP4's headers to each key frame.

    def frames(self, packets: Iterator['av.Packet']) -> Iterator['av.VideoFrame']:
        import av

        try:
            for packet in packets:
                # A recording may open between key frames, with packets that nothing can decode.
                if packet.is_keyframe and not self._begun:
                    self._begun = True
                    if not self._has_given:  # Or the frames that refer back would count as broken.
                        self._codec.flush_buffers()
                if packet.size:
                    yield from self._decode(packet)
        except av.FFmpegError:
            self.damaged = True
        yield from self._decode(None)

    def _decode(self, packet: 'av.Packet | None') -> list['av.VideoFrame']:
        import av

        try:
            parts = self._filter.filter(packet) if self._filter and packet else [packet]
            frames = [frame for part in parts for frame in self._codec.decode(part)]
        except av.FFmpegError:
            self.damaged |= self._begun
            return []
        self.damaged |= self._begun and any(frame.is_corrupt for frame in frames)
        self._has_given |= bool(frames)
        return frames
