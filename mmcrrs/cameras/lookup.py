"""The lens and the pose of each image."""

from collections import defaultdict
from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..pairing import fold, walk_files
from .attitude import lens_from_circle
from .calibration import (
    CALIBRATION_SUFFIXES,
    fit_lens,
    looks_like_calibration,
    read_lens,
    read_pose,
)
from .image_circle import Circle
from .lens import Lens
from .pose import Pose

NO_LENS = 'a pose needs a lens too: give its calibration, or its field of view with --fov'


class Camera(NamedTuple):
    """What is known of the camera that took a frame. The lens has the frame's size."""

    lens: Lens | None = None
    pose: Pose | None = None


class Cameras:
    """Finds each image's `Camera`.

    Args:
        calibration: one lens or file for all images, or a folder with a file of each image's name.
        pose: a `Pose`, or pitch, roll and height, in the place of the calibrations' own.
        fov: in the place of a calibration, the degrees that the lens spans across its image circle.
    """

    def __init__(
        self,
        calibration: Lens | str | Path | None = None,
        pose: Pose | Sequence[float] | None = None,
        fov: float | None = None,
    ) -> None:
        if fov is not None and not (isinstance(fov, Real) and 100 <= fov <= 280):
            raise InputError(f"a fisheye's field of view is from 100 to 280 degrees, got {fov!r}")
        if fov and calibration is not None:
            raise InputError('give either a calibration or a field of view')
        self.fov = fov and float(fov)
        self.calibration = (
            calibration if isinstance(calibration, Lens | None) else Path(calibration)
        )
        self.pose = pose if isinstance(pose, Pose | None) else Pose.stated(pose)
        self._files: dict[str, list[Path]] = defaultdict(list)
        self._only: Camera | None = None
        if self.calibration is None:
            if self.pose and not fov:
                raise InputError(NO_LENS)
        elif isinstance(self.calibration, Lens):
            self._only = Camera(self.calibration, self.pose)
        elif self.calibration.is_dir():
            for path in walk_files(self.calibration, CALIBRATION_SUFFIXES):
                self._files[fold(path.stem)].append(path)
        else:
            self._only = self._read(self.calibration)

    def _read(self, path: Path) -> Camera:
        return Camera(read_lens(path), self.pose or read_pose(path))

    def _named(self, image: Path | None) -> Camera:
        if image is None:
            raise InputError(f'it has no name to look for in {self.calibration}: give one file')
        # A refused calibration stands here by its error, as it may be the one that was meant.
        found: dict[Camera | InputError, Path] = {}
        for path in self._files.get(fold(image.stem), []):
            try:
                found[self._read(path)] = path
            except InputError as error:
                if looks_like_calibration(path):  # A label file can have the same name.
                    found[error] = path
        if not found:
            raise InputError(f'{self.calibration} holds no calibration named {image.stem}')
        if len(found) > 1:
            first, second, *_ = found.values()
            raise InputError(f'its calibration could be {first} or {second}: name one folder')
        if isinstance(camera := next(iter(found)), InputError):
            raise camera
        return camera

    def of(
        self, image: str | Path | None, size: tuple[int, int], circle: Circle | None = None
    ) -> Camera:
        """The camera of an image or a video, whose frames have this size and image circle."""
        if self.fov:
            return Camera(lens_from_circle(size, circle, self.fov), self.pose)
        if self.calibration is None:
            return Camera()
        lens, pose = self._only or self._named(None if image is None else Path(image))
        return Camera(lens and fit_lens(lens, size), pose)
