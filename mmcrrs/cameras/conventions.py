"""The lens that a calibration's keys describe, as each calibration tool names them."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError
from .documents import Record
from .lens import Lens, MatrixLens, OpenCVFisheyeLens, PolynomialLens
from .omni import ScaramuzzaLens, SphereLens

# What the tools call each model, less punctuation.
_NAMES = {
    'fisheye': 'equidistant equi fisheye opencvfisheye kannalabrandt kannalabrandt4 kannalabrandt8',
    'omni': 'omni omnidir mei',
    'ds': 'ds doublesphere',
    'eucm': 'eucm',
    'scaramuzza': 'scaramuzza ocam ocamcalib',
}
_MODELS = {name: model for model, names in _NAMES.items() for name in names.split()}
_MODEL_KEYS = ('distortion_model', 'camera_model', 'model', 'model_type', 'camera_type')
# Any other key of this form names the model too, if its value is the name of one.
_OTHER_MODEL_KEY = re.compile(r'.*(model|type)|projection')
_UNSUPPORTED = (
    'pinhole radtan radialtangential plumbbob rationalpolynomial brownconrady fov equisolid '
    'stereographic orthographic'
)
# The distortion that a sphere model may have: a pinhole's.
_PINHOLE_DISTORTIONS = ('radtan', 'radialtangential', 'plumbbob', 'none')
# Each model's own terms, in the order in which Kalibr's `intrinsics` opens with them.
_TERMS = {'fisheye': (), 'omni': ('xi',), 'ds': ('xi', 'alpha'), 'eucm': ('alpha', 'beta')}
_MATRIX_KEYS = ('K', 'camera_matrix', 'cameraMatrix')
_DISTORTION_KEYS = (
    'D',
    'distortion_coefficients',
    'distortion_coeffs',
    'dist_coeffs',
    'distCoeffs',
)
_SIZE_KEYS = ('image_size', 'imageSize', 'resolution', 'DIM')
_SIDE_KEYS = (('image_width', 'width'), ('image_height', 'height'))
# Camodocal groups its keys.
_SECTIONS = ('mirror', 'distortion', 'projection', 'affine')
# A term of some lens model. One that the file's own model leaves unread would be lost.
_XI = r'(.*_)?xi(_.*|\d+)?'
_TERM = re.compile(_XI + r'|alpha|beta|skew|tau_?[xy]|[kps]\d+')


def build_lens(record: Record) -> Lens:
    """The lens of one camera's record."""
    lens: Lens
    if 'intrinsic' in record:
        own = record.section('intrinsic')
        lens, model = _woodscape_lens(own), 'radial_poly'
    else:
        sections = (record.section(f'{name}_parameters').values for name in _SECTIONS)
        grouped = {key: value for values in sections for key, value in values.items()}
        own = Record(_nested_xi(record) | record.values | grouped)
        model = _model(own)
        lens = _scaramuzza_lens(own) if model == 'scaramuzza' else _matrix_lens(own, model)
    for key in sorted(filter(_TERM.fullmatch, own.values.keys() - own.read)):
        if len(values := own.numbers(key)) == 1 and values[0]:
            raise InputError(
                f'it has {key} = {values[0]:g}, which the {model!r} model lacks. Name the right '
                f'camera_model, or remove {key} if it is no part of the lens'
            )
    return lens


def _nested_xi(record: Record) -> dict[str, Any]:
    """Only a sphere model has a `xi`, so one counts in whatever section it stands."""
    sections = (Record(own).values for own in record.values.values() if isinstance(own, dict))
    return {key: own[key] for own in sections for key in own if re.fullmatch(_XI, key)}


def _plain(name: str) -> str:
    return re.sub(r'[\W_]', '', name.lower())


def _model(record: Record) -> str:
    """One of `_NAMES`, from what the record calls its model, or else from its keys."""
    names = {key: str(record.values[key]) for key in _MODEL_KEYS if record.values.get(key)}
    for key in filter(_OTHER_MODEL_KEY.fullmatch, record.values):
        if _plain(name := str(record.values[key])) in (*_MODELS, *_UNSUPPORTED.split()):
            names[key] = name
    models = {key: _MODELS.get(_plain(name)) for key, name in names.items()}
    # OpenCV's calibration sample writes this switch.
    if switch := str(record.values.get('fisheye_model', record.values.get('fisheye', ''))).lower():
        names['fisheye_model'] = switch
        models['fisheye_model'] = None if switch in ('0', '0.0', 'false') else 'fisheye'
    known = {model: key for key, model in models.items() if model}
    if len(known) > 1:
        both = ' and '.join(f'{key} {names[key]!r}' for key in known.values())
        raise InputError(f'it has {both}, which is not supported')
    model = next(iter(known), 'omni' if 'xi' in record else 'fisheye')
    # The model of distortion decides. Kalibr's fisheye is a `pinhole` that is `equidistant`.
    decided = any(own == 'fisheye' for key, own in models.items() if key.startswith('distortion'))
    for key, name in names.items():
        allowed = key.startswith('distortion') and model != 'fisheye'
        allowed &= _plain(name) in _PINHOLE_DISTORTIONS
        if not (models[key] or allowed or (decided and key != 'fisheye_model')):
            raise InputError(
                f'its {key} is {name!r}, a pinhole or another model that is not supported; '
                "calibrate with the 'equidistant' model, as cv2.fisheye does"
            )
    unnamed = model == 'fisheye' and not known
    if unnamed and record.having('fx', 'p1', 'k4') == ['fx', 'p1']:
        raise InputError('with p1 and p2 and no model this is a pinhole calibration')
    if unnamed and len(terms := _distortion(record, model)) > 4:
        raise InputError(
            f'with {len(terms)} coefficients and no model this is a pinhole calibration; calibrate '
            "with cv2.fisheye instead, or if you did, set distortion_model to 'equidistant'"
        )
    return model


def _woodscape_lens(intrinsic: Record) -> PolynomialLens:
    model = intrinsic.values.get('model', 'radial_poly')
    if model != 'radial_poly':
        raise InputError(f"the lens model must be 'radial_poly', got {model!r}")
    order = int(intrinsic.number('poly_order', default=4))
    return PolynomialLens(
        *_image_size(intrinsic),
        tuple(intrinsic.number(f'k{power}') for power in range(1, order + 1)),
        *map(intrinsic.number, ('cx_offset', 'cy_offset', 'aspect_ratio')),
    )


def _scaramuzza_lens(record: Record) -> ScaramuzzaLens:
    size = _image_size(record)
    if 'cde' in record:  # OCamCalib's own x runs down the image, and its y across.
        (row, column), (c, d, e) = record.numbers('row_and_column'), record.numbers('cde')
        axes = np.array([[1, d], [e, c]])
        return ScaramuzzaLens.with_axes(size, tuple(record.numbers('ss')), (column, row), axes)
    terms = record.section('poly_parameters')
    series = tuple(terms.number(f'p{power}') for power in range(len(terms.values) or 1))
    return ScaramuzzaLens(*size, series, *map(record.number, ('cx', 'cy', 'ac', 'ad', 'ae')))


def _matrix_lens(record: Record, model: str) -> MatrixLens:
    fx, fy, cx, cy, skew, *terms = _intrinsics(record, model)
    # ROS drivers pad the four terms with zeros, to the length of a pinhole's.
    distortion = _distortion(record, model)
    distortion = distortion if any(distortion[4:]) else distortion[:4]
    if model in ('ds', 'eucm') and any(distortion):
        raise InputError(f'the {model!r} model has no distortion, got {list(distortion[:9])}')
    guessed = not record.having(*_SIZE_KEYS, *_SIDE_KEYS[0], *_SIDE_KEYS[1])
    size = (round(2 * cx + 1), round(2 * cy + 1)) if guessed else _image_size(record)
    own: dict[str, Any] = dict(zip(_TERMS[model], terms, strict=True))
    kind = OpenCVFisheyeLens if model == 'fisheye' else SphereLens
    lens = kind(*size, fx, fy, cx, cy, distortion, skew, size_guessed=guessed, **own)
    return _as_published(lens, record)


def _agreed(found: dict[str, tuple[float, ...]]) -> tuple[float, ...]:
    """The values that some keys all give."""
    if len(set(found.values())) > 1 and np.isfinite(sum(found.values(), ())).all():
        raise InputError(f'its {" and ".join(found)} disagree; keep only the right one')
    return next(iter(found.values()))


def _intrinsics(record: Record, model: str) -> tuple[float, ...]:
    """fx, fy, cx, cy and skew, and then the model's own terms."""
    names, found = _TERMS[model], {}
    for key in record.having(*_MATRIX_KEYS, 'intrinsics'):
        values = record.numbers(key)
        if key == 'intrinsics' and len(values) != 9:
            if len(values) != len(names) + 4:
                layout = ', '.join([*names, 'fx, fy, cx, cy'])
                raise InputError(
                    f'the intrinsics of the {model!r} model must be [{layout}], got {values[:12]}'
                )
            found[key] = (*values[-4:], 0.0, *values[:-4])
        elif len(values) == 9 and [values[3], *values[6:]] == [0, 0, 0, 1]:
            fx, skew, cx, _, fy, cy = values[:6]
            found[key] = (fx, fy, cx, cy, skew, *map(record.number, names))
        else:
            raise InputError(
                f'the camera matrix must be [fx, skew, cx, 0, fy, cy, 0, 0, 1], got {values[:12]}'
            )
    if found:
        return _agreed(found)
    # ORB-SLAM3 and Camodocal have a key for each number.
    keys = [('fx', 'mu', 'gamma1'), ('fy', 'mv', 'gamma2'), ('cx', 'u0'), ('cy', 'v0')]
    if not record.having(*keys[0]):
        record.numbers(*_MATRIX_KEYS, 'intrinsics', 'fx')  # Names them as missing.
    matrix = (record.number(*spellings) for spellings in keys)
    return (*matrix, record.number('skew', default=0), *map(record.number, names))


def _distortion(record: Record, model: str) -> tuple[float, ...]:
    none = (0.0,) * 4
    if found := {key: tuple(record.numbers(key)) for key in record.having(*_DISTORTION_KEYS)}:
        return _agreed(found) or (() if model == 'fisheye' else none)
    if model == 'fisheye' and 'mu' in record:  # Camodocal's k1 is the 1 that stands before θ.
        return tuple(map(record.number, ('k2', 'k3', 'k4', 'k5')))
    if 'k1' in record:
        last = ('k3', 'k4') if model == 'fisheye' else ('p1', 'p2')
        return tuple(map(record.number, ('k1', 'k2', *last)))
    undistorted = model in ('ds', 'eucm') or record.values.get('distortion_model') == 'none'
    return none if undistorted else tuple(record.numbers(*_DISTORTION_KEYS))


def _image_size(record: Record) -> tuple[int, int]:
    if record.having(*_SIZE_KEYS):
        size = record.numbers(*_SIZE_KEYS)
    else:
        size = record.numbers(*_SIDE_KEYS[0]) + record.numbers(*_SIDE_KEYS[1])
    if len(size) != 2:
        raise InputError(f'the image size must be a width and a height, got {size[:12]}')
    return _pixels(size[0]), _pixels(size[1])


def _as_published(lens: MatrixLens, record: Record) -> MatrixLens:
    """ROS calibrates the whole sensor, and its images are the `roi`, binned. Zeros mean neither."""
    roi = record.section('roi')
    x, y, width, height = (
        _pixels(roi.number(key, default=0)) for key in ('x_offset', 'y_offset', 'width', 'height')
    )
    width, height = width or lens.width, height or lens.height
    if min(x, y) < 0 or x + width > lens.width or y + height > lens.height:
        raise InputError(
            f'its roi of {width}x{height} at ({x}, {y}) is not inside its '
            f'{lens.width}x{lens.height} image'
        )
    bin_x, bin_y = (_pixels(record.number(f'binning_{axis}', default=0)) or 1 for axis in 'xy')
    width, height = width // bin_x, height // bin_y
    lens = replace(lens, width=width * bin_x, height=height * bin_y, cx=lens.cx - x, cy=lens.cy - y)
    return lens if bin_x == bin_y == 1 else lens.resized(width, height)


def _pixels(value: float) -> int:
    if not float(value).is_integer():
        raise InputError(f'the image size must be whole pixels, got {value!r}')
    return int(value)
