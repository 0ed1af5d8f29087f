"""Read a lens and a pose from a calibration file: WoodScape's, OpenCV's, ROS's or Kalibr's."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar
from xml.etree import ElementTree

import numpy as np
import yaml

from ..errors import InputError, naming
from .lens import Lens, OpenCVFisheyeLens, PolynomialLens
from .pose import Pose

#: Real files take under 1 KB, or some hundred KB when OpenCV stores the board's corners too.
MAX_CALIBRATION_BYTES = 4 * 2**20
# What ROS, Kalibr, OpenCV, RealSense and COLMAP call the model of `cv2.fisheye`, less punctuation.
_FISHEYE_MODELS = (
    'equidistant',
    'equi',
    'fisheye',
    'kannalabrandt',
    'kannalabrandt4',
    'opencvfisheye',
)
_MODEL_KEYS = ('distortion_model', 'camera_model', 'model', 'model_type')
_CAMERA_NAME = re.compile(r'cam\d+')
Record = dict[str, Any]
T = TypeVar('T')


def _read(path: str | Path, build: Callable[[Record], T]) -> T:
    with naming(path):
        file, camera = _split_camera(Path(path))
        if file.stat().st_size > MAX_CALIBRATION_BYTES:
            raise InputError(f'a calibration may take {MAX_CALIBRATION_BYTES // 2**20} MiB at most')
        parse = _PARSERS.get(file.suffix.lower())
        if parse is None:
            raise InputError(f'a calibration file must end in one of {", ".join(_PARSERS)}')
        return _parse(parse, file.read_bytes(), camera, build)


def read_lens(path: str | Path) -> Lens:
    """Read a WoodScape, `cv2.FileStorage`, ROS `camera_info` or Kalibr camchain file.

    `camchain.yaml#cam1` picks one camera of several. Pinhole calibrations are refused.
    """
    return _read(path, _lens)


def read_pose(path: str | Path) -> Pose | None:
    """Read a calibration's `extrinsic`, in WoodScape's form, if it has one."""
    return _read(path, _pose)


def fit_lens(lens: Lens, size: tuple[int, int], advice: str = '') -> Lens:
    """The lens at an image's width and height, which must have its proportions."""
    if abs(size[0] * lens.height / (size[1] * lens.width) - 1) > 0.02:
        raise InputError(
            f'it is {size[0]}x{size[1]}, but its calibration is of a {lens.width}x{lens.height} '
            f'frame. A crop needs a calibration of its own.{advice}'
        )
    return lens.resized(*size)


def _split_camera(path: Path) -> tuple[Path, str | None]:
    name, _, camera = path.name.rpartition('#')
    if Path(name).suffix.lower() in _PARSERS and path.suffix.lower() not in _PARSERS:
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
    lenses = {build(_pick_camera(_record(document), camera)) for document in documents}
    if len(lenses) > 1:
        raise InputError(f'its messages describe {len(lenses)} different lenses; keep one message')
    return lenses.pop()


def _record(document: Any) -> Record:
    if not isinstance(document, dict):
        raise InputError('expected a mapping of calibration values')
    return {str(key).lower(): value for key, value in document.items()}


def _pick_camera(record: Record, camera: str | None) -> Record:
    """One camera of a Kalibr chain. Any other record is its own only camera."""
    names = [key for key in record if _CAMERA_NAME.fullmatch(key)]
    if camera is None and len(names) > 1:
        raise InputError(
            f'it has the cameras {", ".join(names)}; pick one by adding its name to the path, '
            f'as in FILE#{names[0]}'
        )
    if camera is not None and camera not in names:
        raise InputError(f'it has no camera {camera!r}; it names {", ".join(names) or "none"}')
    return _record(record[camera or names[0]]) if names else record


def _lens(record: Record) -> Lens:
    if 'intrinsic' in record:
        return _woodscape_lens(_record(record['intrinsic']))
    return _as_published(_opencv_lens(record), record)


def _pose(record: Record) -> Pose | None:
    if not record.get('extrinsic'):
        return None
    extrinsic = _record(record['extrinsic'])
    return Pose(*(tuple(_numbers(extrinsic, key)) for key in ('quaternion', 'translation')))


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


def _woodscape_lens(intrinsic: dict[str, Any]) -> PolynomialLens:
    model = intrinsic.get('model', 'radial_poly')
    if model != 'radial_poly':
        raise InputError(f"the lens model must be 'radial_poly', got {model!r}")
    order = int(_number(intrinsic, 'poly_order', 4))
    return PolynomialLens(
        _pixels(_number(intrinsic, 'width')),
        _pixels(_number(intrinsic, 'height')),
        tuple(_number(intrinsic, f'k{power}') for power in range(1, order + 1)),
        *(_number(intrinsic, key) for key in ('cx_offset', 'cy_offset', 'aspect_ratio')),
    )


def _opencv_lens(record: Record) -> OpenCVFisheyeLens:
    distortion = _distortion(record)
    fx, skew, cx, _, fy, cy = _camera_matrix(record)[:6]
    return OpenCVFisheyeLens(*_image_size(record), fx, fy, cx, cy, distortion, skew)


def _names_a_fisheye(record: Record) -> bool:
    """Whether the record says that it is a fisheye. One that names another model is refused."""
    models = {key: str(record[key]) for key in _MODEL_KEYS if record.get(key)}
    if 'distortion_model' in models:
        # The model of distortion decides. Kalibr's fisheye is a `pinhole` that is `equidistant`.
        projection = models.get('camera_model', '')
        other = projection.lower() in ('omni', 'ds', 'eucm')
        key = 'camera_model' if other else 'distortion_model'
        models = {key: models[key]}
    for key, model in models.items():
        if re.sub(r'[\W_]', '', model.lower()) not in _FISHEYE_MODELS:
            raise InputError(
                f'its {key} is {model!r}, a pinhole or another model that is not supported; '
                "calibrate with the 'equidistant' model, as cv2.fisheye does"
            )
    # OpenCV's calibration sample writes this switch.
    switch = str(record.get('fisheye_model', '')).lower()
    if switch in ('0', '0.0', 'false'):
        raise InputError('this is a pinhole calibration; calibrate with cv2.fisheye instead')
    return bool(models or switch)


def _distortion(record: Record) -> tuple[float, ...]:
    named = _names_a_fisheye(record)
    terms = _numbers(
        record, 'D', 'distortion_coefficients', 'distortion_coeffs', 'dist_coeffs', 'distCoeffs'
    )
    if len(terms) > 4 and not named:
        raise InputError(
            f'with {len(terms)} coefficients and no model this is a pinhole calibration; calibrate '
            "with cv2.fisheye instead, or if you did, set distortion_model to 'equidistant'"
        )
    # ROS drivers pad the four terms with zeros, to the length of a pinhole's.
    return tuple(terms if any(terms[4:]) else terms[:4])


def _camera_matrix(record: Record) -> list[float]:
    matrix = _numbers(record, 'K', 'camera_matrix', 'cameraMatrix', 'intrinsics')
    if 'intrinsics' in record and len(matrix) == 4:
        fx, fy, cx, cy = matrix
        return [fx, 0, cx, 0, fy, cy, 0, 0, 1]
    if len(matrix) != 9 or [matrix[3], *matrix[6:]] != [0, 0, 0, 1]:
        raise InputError(
            f'the camera matrix must be [fx, skew, cx, 0, fy, cy, 0, 0, 1], got {matrix[:12]}'
        )
    return matrix


def _image_size(record: Record) -> tuple[int, int]:
    if record.keys() & {'image_size', 'imagesize', 'resolution'}:
        size = _numbers(record, 'image_size', 'imageSize', 'resolution')
    else:
        size = _numbers(record, 'image_width', 'width') + _numbers(record, 'image_height', 'height')
    if len(size) != 2:
        raise InputError(f'the image size must be a width and a height, got {size[:12]}')
    return _pixels(size[0]), _pixels(size[1])


def _as_published(lens: OpenCVFisheyeLens, record: Record) -> OpenCVFisheyeLens:
    """ROS calibrates the whole sensor, and its images are the `roi`, binned. Zeros mean neither."""
    roi = _record(record.get('roi') or {})
    x, y, width, height = (
        _pixels(_number(roi, key, 0)) for key in ('x_offset', 'y_offset', 'width', 'height')
    )
    width, height = width or lens.width, height or lens.height
    if min(x, y) < 0 or x + width > lens.width or y + height > lens.height:
        raise InputError(
            f'its roi of {width}x{height} at ({x}, {y}) is not inside its '
            f'{lens.width}x{lens.height} image'
        )
    bin_x, bin_y = (_pixels(_number(record, key, 0)) or 1 for key in ('binning_x', 'binning_y'))
    width, height = width // bin_x, height // bin_y
    lens = replace(lens, width=width * bin_x, height=height * bin_y, cx=lens.cx - x, cy=lens.cy - y)
    return lens if bin_x == bin_y == 1 else lens.resized(width, height)


def _numbers(record: Record, *names: str) -> list[float]:
    """The flattened numbers under the first of `names` that the record has."""
    for name in names:
        if name.lower() in record:
            value = record[name.lower()]
            value = value.get('data') if isinstance(value, dict) else value
            # XML holds a list as text.
            value = value.split() if isinstance(value, str) else value
            flat = np.asarray(value, dtype=object).ravel().tolist()
            if not all(isinstance(item, int | float | str) for item in flat):
                raise InputError(f'{name} must hold only numbers')
            return [float(item) for item in flat]
    raise InputError(f'the key {" or ".join(map(repr, names))} is missing')


def _number(record: Record, name: str, default: float | None = None) -> float:
    numbers = _numbers(record, name) if default is None or name in record else [default]
    if len(numbers) != 1:
        raise InputError(f'{name} must be one number')
    return numbers[0]


def _pixels(value: float) -> int:
    if not float(value).is_integer():
        raise InputError(f'the image size must be whole pixels, got {value!r}')
    return int(float(value))


def _parse_json(text: str) -> list[Any]:
    return [json.loads(text)]


def _parse_yaml(text: str) -> list[Any]:
    # The base loader builds only strings, lists and dicts, so it passes over OpenCV's matrix tag.
    # OpenCV 4 opens its files with a directive that is not YAML.
    text = text.removeprefix('%YAML:1.0')
    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            raise InputError('YAML aliases are not supported')  # They can expand without bound.
        return list(yaml.load_all(text, yaml.BaseLoader))
    except yaml.YAMLError as error:
        raise InputError(f'not valid YAML: {error}') from error


def _parse_xml(text: str) -> list[Any]:
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise InputError(f'not valid XML: {error}') from error
    return [{node.tag: node.findtext('data', node.text or '').strip().strip('"') for node in root}]


_PARSERS: dict[str, Callable[[str], list[Any]]] = {
    '.json': _parse_json,
    '.yaml': _parse_yaml,
    '.yml': _parse_yaml,
    '.xml': _parse_xml,
}
CALIBRATION_SUFFIXES = tuple(_PARSERS)
