"""From the options of `tools/rig.py` to each camera's own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..cameras.calibration import CALIBRATION_SUFFIXES
from ..cameras.pose import Pose
from ..errors import InputError
from ..pairing import fold, list_files


def _named(camera: str, files: Sequence[Path]) -> Path | None:
    """The one file that is called `CAMERA` or `ANYTHING_CAMERA`."""
    own = [file for file in files if f'_{fold(file.stem)}'.endswith(f'_{fold(camera)}')]
    return own[0] if len(own) == 1 else None


def _calibrations(names: Sequence[str], paths: Sequence[Path], in_order: bool) -> Sequence[Path]:
    if len(paths) == 1:
        files = list_files(paths[0], CALIBRATION_SUFFIXES) if paths[0].is_dir() else []
        return [_named(name, files) or paths[0] for name in names]
    if len(paths) != len(names):
        raise InputError(f'give one calibration folder, or a file for each of {", ".join(names)}')
    by_name = [path for name in names if (path := _named(name, paths))]
    if len(set(by_name)) == len(names):
        return by_name
    if not in_order:
        raise InputError(f'name each calibration file after its camera: {", ".join(names)}')
    return paths


def rig_cameras(
    names: Sequence[str],
    calibrations: Sequence[str | Path],
    pose: Sequence[float] | None,
    places: Sequence[Sequence[float]],
    in_order: bool,
) -> dict[str, dict[str, Any]]:
    """A `Rig`'s `cameras`. `in_order` is whether the user has given their inputs one by one."""
    if places and not pose:
        raise InputError('--place needs --pose PITCH ROLL HEIGHT too')
    if pose and len(places) != len(names):
        raise InputError(f'--pose goes with one --place for each of {", ".join(names)}')
    paths = _calibrations(names, list(map(Path, calibrations)), in_order) if calibrations else ()
    cameras: dict[str, dict[str, Any]] = {name: {} for name in names}
    for own, path in zip(cameras.values(), paths, strict=False):
        own['calibration'] = path
    for own, place in zip(cameras.values(), places, strict=False):
        own['pose'] = Pose.stated(pose or ()).placed(*place)
    return cameras
