"""Read a lens from a calibration file: WoodScape's, OpenCV's or ROS's."""

import json
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from ..errors import InputError, naming
from .lens import Lens, OpenCVFisheyeLens, PolynomialLens

#: Real files take under 1 KB, or some hundred KB when OpenCV stores the board's corners too.
MAX_CALIBRATION_BYTES = 4 * 2**20
_FISHEYE_MODELS = ('equidistant', 'fisheye')


def read_lens(path: str | Path) -> Lens:
    """Read a WoodScape calibration, a `cv2.FileStorage` file or a ROS `camera_info` file.

    The last two need a camera matrix (`K` or `camera_matrix`), four fisheye coefficients (`D`,
    `distortion_coefficients` or `dist_coeffs`) and the size (`image_width` and `image_height`,
    `width` and `height`, or `image_size`). Pinhole calibrations are refused.
    """
    path = Path(path)
    with naming(path):
        if path.stat().st_size > MAX_CALIBRATION_BYTES:
            raise InputError(f'a calibration may take {MAX_CALIBRATION_BYTES // 2**20} MiB at most')
        parse = _PARSERS.get(path.suffix.lower())
        if parse is None:
            raise InputError(f'a calibration file must end in one of {", ".join(_PARSERS)}')
        return _parse_lens(parse, path.read_bytes())


@lru_cache(maxsize=32)  # A dataset has a file for each image, but only a few cameras.
def _parse_lens(parse: Callable[[str], Any], data: bytes) -> Lens:
    record = parse(data.decode('utf-8-sig').replace('\r\n', '\n').strip())
    if not isinstance(record, dict):
        raise InputError('expected a mapping of calibration values')
    if 'intrinsic' in record:
        return _woodscape_lens(record['intrinsic'])
    return _opencv_lens({str(key).lower(): value for key, value in record.items()})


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
    order = int(intrinsic.get('poly_order', 4))
    return PolynomialLens(
        _pixels(intrinsic['width']),
        _pixels(intrinsic['height']),
        tuple(intrinsic[f'k{power}'] for power in range(1, order + 1)),
        *(float(intrinsic[key]) for key in ('cx_offset', 'cy_offset', 'aspect_ratio')),
    )


def _opencv_lens(record: dict[str, Any]) -> OpenCVFisheyeLens:
    model = str(record.get('distortion_model', 'fisheye'))
    if model.lower() not in _FISHEYE_MODELS:
        raise InputError(f"distortion_model must be 'equidistant' (fisheye), got {model!r}")
    matrix = _numbers(record, 'K', 'camera_matrix', 'cameraMatrix')
    distortion = _numbers(record, 'D', 'distortion_coefficients', 'dist_coeffs', 'distCoeffs')
    # OpenCV's calibration sample writes `fisheye_model`; its pinhole model has 5 or more terms.
    if len(distortion) > 4 or not float(record.get('fisheye_model', 1)):
        raise InputError('this is a pinhole calibration; calibrate with cv2.fisheye instead')
    if len(matrix) != 9 or [matrix[3], *matrix[6:]] != [0, 0, 0, 1]:
        raise InputError(
            f'the camera matrix must be [fx, skew, cx, 0, fy, cy, 0, 0, 1], got {matrix[:12]}'
        )
    fx, skew, cx, _, fy, cy = matrix[:6]
    if 'image_size' in record:
        width, height = _numbers(record, 'image_size')
    else:
        (width,) = _numbers(record, 'image_width', 'width')
        (height,) = _numbers(record, 'image_height', 'height')
    return OpenCVFisheyeLens(
        _pixels(width), _pixels(height), fx, fy, cx, cy, tuple(distortion), skew
    )


def _numbers(record: dict[str, Any], *names: str) -> list[float]:
    """The flattened numbers under the first of `names` that the record has."""
    for name in names:
        if name.lower() in record:
            value = record[name.lower()]
            value = value['data'] if isinstance(value, dict) else value
            # XML holds a list as text.
            value = value.split() if isinstance(value, str) else value
            return np.asarray(value, dtype=float).ravel().tolist()
    raise InputError(f'the key {" or ".join(map(repr, names))} is missing')


def _pixels(value: float) -> int:
    if not float(value).is_integer():
        raise InputError(f'the image size must be whole pixels, got {value!r}')
    return int(float(value))


def _parse_yaml(text: str) -> Any:
    # The base loader builds only strings, lists and dicts, so it passes over OpenCV's matrix tag.
    # OpenCV 4 opens its files with a directive that is not YAML.
    text = text.removeprefix('%YAML:1.0')
    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            raise InputError('YAML aliases are not supported')  # They can expand without bound.
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise InputError(f'not valid YAML: {error}') from error


def _parse_xml(text: str) -> dict[str, Any]:
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise InputError(f'not valid XML: {error}') from error
    return {node.tag: node.findtext('data', node.text or '').strip().strip('"') for node in root}


_PARSERS: dict[str, Callable[[str], Any]] = {
    '.json': json.loads,
    '.yaml': _parse_yaml,
    '.yml': _parse_yaml,
    '.xml': _parse_xml,
}
