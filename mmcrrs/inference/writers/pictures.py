"""The drawn frames, as a folder of pictures or as a video."""

from collections.abc import Sequence
from pathlib import Path

from ...pixels import swap_colours
from ...visualization.picture_files import remove_pictures, write_picture
from ..painting import drawn
from ..results import Result, Writer
from ..sources import Source
from ..video import VideoWriter
from .output import Output

VIDEO_NAME, PICTURE_FOLDER = 'predictions.mp4', 'pictures'


class _Pictures:
    def __init__(self, output: Output) -> None:
        self._folder = output.folder / PICTURE_FOLDER

    def write(self, result: Result) -> None:
        path = self._folder / result.frame.record['file_name']
        write_picture(path, swap_colours(drawn(result)))

    def close(self, complete: bool) -> None:
        """Each picture is whole as soon as it is there."""


class _Video:
    def __init__(self, output: Output, fps: float) -> None:
        self._video = VideoWriter(output.folder / VIDEO_NAME, fps, output.kept)

    def write(self, result: Result) -> None:
        self._video.write(drawn(result), result.frame.time or 0.0)

    def close(self, complete: bool) -> None:
        self._video.close()


def picture_writer(output: Output) -> Writer:
    """A video for frames that have times, and else a picture of each image's name."""
    return _Video(output, output.source.fps) if output.source.fps else _Pictures(output)


def picture_paths(folder: Path, source: Source) -> list[Path]:
    """The files that `picture_writer` makes."""
    if source.fps:
        return [folder / VIDEO_NAME]
    return [folder / PICTURE_FOLDER / path.name for path in source.files]


def remove_drawn(folder: Path, inputs: Sequence[Path]) -> None:
    """Remove an earlier run's pictures and video, which would pass for this run's. Inputs stay."""
    remove_pictures(folder / PICTURE_FOLDER, inputs)
    if (folder / VIDEO_NAME).resolve() not in map(Path.resolve, inputs):
        (folder / VIDEO_NAME).unlink(missing_ok=True)
