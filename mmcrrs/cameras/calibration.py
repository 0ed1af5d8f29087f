"""Read a lens and a pose from a calibration file, and write a lens to one."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..errors import InputError, naming
from .conventions import build_lens
from .documents import PARSERS, Record
from .lens import Lens, MatrixLens, PolynomialLens
from .omni import ScaramuzzaLens, SphereLens
from .pose import Pose

CALIBRATION_SUFFIXES = tuple(PARSERS)
#: Real files take under 1 KB, or some hundred KB when OpenCV stores the board's corners too.
MAX_CALIBRATION_BYTES = 4 * 2**20
# The least focal length, in pixels and as a share of the shorter side. A lens that fits all 360°
# into that side has 0.16.
_MIN_FOCAL, _MIN_FOCAL_SHARE = 2, 0.04
# A calibration that gives no size fits an image whose middle is this share of it from the centre.
_MAX_OFF_CENTRE = 0.06
_KALIBR_CAMERA = re.compile(r'cam\d+')
_ORB_SLAM_KEY = re.compile(r'camera(\d*)\.(.+)')
# What calibrations say and label files do not, also when they are cut short or of an unknown form.
_CALIBRATION_WORDS = re.compile(
    r'intrinsic|camera_?matrix|distortion|dist_?coef|_parameters|\b(K|fx)"?\s*:|<K[ >]'
    r'|\A\s*#.*\s+\d+ +-\d',
    re.IGNORECASE,
)
T = TypeVar('T')


def read_lens(path: str | Path) -> Lens:
    """Read a calibration of WoodScape, OpenCV, ROS, Kalibr, Camodocal, ORB-SLAM3 or OCamCalib.

    `camchain.yaml#cam1` picks one camera of several. Pinhole calibrations are refused.
    """
    return _read(path, _lens)


def read_pose(path: str | Path) -> Pose | None:
    """Read a calibration's `extrinsic`, in WoodScape's form, if it has one."""
    return _read(path, _pose)


def looks_like_calibration(path: Path) -> bool:
    """Whether a file is meant as a calibration, even if it cannot be read as one."""
    with naming(path), path.open('rb') as file:
        data = file.read(MAX_CALIBRATION_BYTES)
    return bool(_CALIBRATION_WORDS.search(data.decode(json.detect_encoding(data), 'replace')))


def fit_lens(lens: Lens, size: tuple[int, int], advice: str = '', stretched: bool = False) -> Lens:
    """The lens at an image's width and height, which has its proportions unless `stretched`."""
    if isinstance(lens, MatrixLens) and lens.size_guessed:
        if stretched or abs(np.divide(lens.center, size) - 0.5).max() > _MAX_OFF_CENTRE:
            raise InputError(
                f'it is {size[0]}x{size[1]}, but its calibration gives no size and has its centre '
                f'at ({lens.cx:.0f}, {lens.cy:.0f}). Add image_width and image_height to that file.'
            )
        return replace(lens, width=size[0], height=size[1], size_guessed=False)
    if not stretched and abs(size[0] * lens.height / (size[1] * lens.width) - 1) > 0.02:
        raise InputError(
            f'it is {size[0]}x{size[1]}, but its calibration is of a {lens.width}x{lens.height} '
            f'frame. A crop needs a calibration of its own.{advice}'
        )
    return lens.resized(*size)


def _read(path: str | Path, build: Callable[[Record], T]) -> T:
    with naming(path):
        file, camera = _split_camera(Path(path))
        if file.stat().st_size > MAX_CALIBRATION_BYTES:
            raise InputError(f'a calibration may take {MAX_CALIBRATION_BYTES // 2**20} MiB at most')
        parse = PARSERS.get(file.suffix.lower())
        if parse is None:
            raise InputError(f'a calibration file must end in one of {", ".join(PARSERS)}')
        return _parse(parse, file.read_bytes(), camera, build)


def _split_camera(path: Path) -> tuple[Path, str | None]:
    name, _, camera = path.name.rpartition('#')
    if Path(name).suffix.lower() in PARSERS and path.suffix.lower() not in PARSERS:
        return path.with_name(name), camera.lower()
    return path, None


@lru_cache(maxsize=32)  # A dataset has a file for each image, but only a few cameras.
def _parse(
    parse: Callable[[str], list[Any]], data: bytes, camera: str | None, build: Callable[[Record], T]
) -> T:
    text = data.decode(json.detect_encoding(data)).replace('\r\n', '\n').strip()
    # A topic's echo has a document for each message, and an empty one after the last.
    documents = [document for document in parse(text) if document]
    if not documents:
        raise InputError('expected a mapping of calibration values')
    lenses = {build(_pick_camera(Record(document), camera)) for document in documents}
    if len(lenses) > 1:
        raise InputError(f'its messages describe {len(lenses)} different lenses; keep one message')
    return lenses.pop()


def _cameras(record: Record) -> dict[str, Any]:
    """The cameras of a Kalibr chain or of ORB-SLAM3's settings, by name."""
    cameras = {key: value for key, value in record.values.items() if _KALIBR_CAMERA.fullmatch(key)}
    groups: dict[str, dict[str, Any]] = {}
    for match in filter(None, map(_ORB_SLAM_KEY.fullmatch, record.values)):
        name = 'camera_type' if match[2] == 'type' else match[2]
        groups.setdefault(match[1], {})[name] = record.values[match[0]]
    # `Camera.` holds what the cameras share, and in older settings the first camera too.
    shared = record.values | groups.get('', {})
    numbered = {
        f'camera{number or 1}': shared | own for number, own in groups.items() if 'fx' in own
    }
    return cameras or numbered


def _pick_camera(record: Record, camera: str | None) -> Record:
    """One camera of several. Any other record is its own only camera."""
    names = list(cameras := _cameras(record))
    if camera is None and len(names) > 1:
        raise InputError(
            f'it has the cameras {", ".join(names)}; pick one by adding its name to the path, '
            f'as in FILE#{names[0]}'
        )
    if camera is not None and camera not in names:
        raise InputError(f'it has no camera {camera!r}; it names {", ".join(names) or "none"}')
    return Record(cameras[camera or names[0]]) if names else record


def _lens(record: Record) -> Lens:
    lens, step = build_lens(record), 1e-4
    with np.errstate(all='ignore'):
        moved = lens.project([[step, 0, 1], [0, step, 1]]) - lens.center
        focal = np.linalg.norm(moved, axis=1).min() / step
    if not focal >= max(_MIN_FOCAL, _MIN_FOCAL_SHARE * min(lens.width, lens.height)):
        unit = 'image widths' if focal < 0.7 else 'millimetres'
        raise InputError(
            f'a focal length of {focal:.3g} px is too short for a {lens.width}x{lens.height} '
            f'image. It may be in {unit}: give it in pixels'
        )
    if isinstance(lens, MatrixLens) and 0 < lens.cx <= 1 and 0 < lens.cy <= 1:
        raise InputError(
            f"its centre ({lens.cx:g}, {lens.cy:g}) may be in shares of the image's sides: give "
            'it in pixels'
        )
    return lens


def _pose(record: Record) -> Pose | None:
    if not (extrinsic := record.section('extrinsic')).values:
        return None
    return Pose(*(tuple(extrinsic.numbers(key)) for key in ('quaternion', 'translation')))


def woodscape_intrinsic(lens: PolynomialLens) -> dict[str, Any]:
    """The `intrinsic` entry of a WoodScape calibration file that `read_lens` reads as `lens`."""
    return {
        'model': 'radial_poly',
        'poly_order': len(lens.coefficients),
        'width': float(lens.width),
        'height': float(lens.height),
        'aspect_ratio': lens.aspect_ratio,
        'cx_offset': lens.cx_offset,
        'cy_offset': lens.cy_offset,
        **{f'k{power}': k for power, k in enumerate(lens.coefficients, 1)},
    }


def calibration_of(lens: Lens) -> dict[str, Any]:
    """The content of a JSON file that `read_lens` reads as `lens`."""
    if isinstance(lens, PolynomialLens):
        return {'intrinsic': woodscape_intrinsic(lens)}
    content: dict[str, Any] = {'image_size': [lens.width, lens.height]}
    if isinstance(lens, ScaramuzzaLens):
        return content | {
            'model_type': 'scaramuzza',
            'poly_parameters': {f'p{power}': a for power, a in enumerate(lens.coefficients)},
            'affine_parameters': dict(ac=lens.c, ad=lens.d, ae=lens.e, cx=lens.cx, cy=lens.cy),
        }
    assert isinstance(lens, MatrixLens)
    content.update(K=[lens.fx, lens.skew, lens.cx, 0, lens.fy, lens.cy, 0, 0, 1], D=lens.distortion)
    if not isinstance(lens, SphereLens):
        return content
    if lens.beta != 1:
        return content | dict(camera_model='eucm', alpha=lens.alpha, beta=lens.beta)
    if lens.alpha:
        return content | dict(camera_model='ds', xi=lens.xi, alpha=lens.alpha)
    return content | dict(camera_model='omni', xi=lens.xi)
