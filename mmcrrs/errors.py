"""The error raised for bad input, and how the tools show it."""

import gc
import logging
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec

T = TypeVar('T')
# What an install for prediction alone lacks.
TRAINING_LIBRARIES = (
    'torch',
    'mmdet',
    'mmengine',
    'mmcv',
    'pycocotools',
    'huggingface_hub',
    'matplotlib',
    'safetensors',
)


class InputError(ValueError):
    """A file, a config or an argument is wrong. The message names it and the cause."""


class Layout(msgspec.Struct, kw_only=True, gc=False):
    """The keys of a JSON object that a reader uses, with their types. Others may be there too."""


def require_choice(name: str, value: T, allowed: tuple[T, ...]) -> T:
    """Return `value` if it is one of `allowed`."""
    if value not in allowed:
        raise InputError(f'{name} must be one of {", ".join(map(repr, allowed))}, got {value!r}')
    return value


def require_positive(name: str, value: float) -> None:
    """Refuse anything but a number above zero."""
    if not isinstance(value, int | float) or not value > 0:
        raise InputError(f'{name} must be a number greater than 0, got {value!r}')


def require_count(name: str, value: int, least: int = 1, most: int | None = None) -> None:
    """Refuse anything but a whole number of at least `least` and, if given, at most `most`."""
    if not isinstance(value, int) or value < least or (most is not None and value > most):
        allowed = f'of at least {least}' if most is None else f'from {least} to {most}'
        raise InputError(f'{name} must be a whole number {allowed}, got {value!r}')


def require_layout(value: Any, layout: Any) -> None:
    """Refuse parsed data that does not fit a type, such as a `Layout`, and say where."""
    try:
        msgspec.convert(value, layout)
    except msgspec.ValidationError as error:
        message = str(error).replace('`$.', '`').replace('`$[', '`[').replace('`', "'")
        message = re.sub(
            r"Object missing required field ('.*?')", r'the key \1 is missing', message
        )
        raise InputError(message[0].lower() + message[1:].replace(' - at ', ' at ')) from None


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Turn a bad value or an unreadable file into an `InputError` that starts with `source`.

    A `KeyError`, `TypeError` or the like is a bug and passes, so a reader first checks the types of
    what it has parsed with `require_layout`.
    """
    try:
        yield
    except OSError as error:
        raise InputError(f'{source}: {error.strerror or error}') from error
    except (ValueError, OverflowError, RecursionError) as error:
        raise InputError(f'{source}: {error}') from error


def report_errors(main: Callable[[], int | None]) -> None:
    """Run a tool's `main` and exit with its status. Bad input gives a message and no traceback."""
    # A class name that the terminal cannot show must not end the tool.
    sys.stdout.reconfigure(errors='backslashreplace')  # type: ignore[union-attr]
    gc.freeze()  # Or the collector would scan every module, time and again and once more at exit.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that it clears up, as on Ctrl-C.
    logger = logging.getLogger('mmcrrs')
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.StreamHandler())
    try:
        status = main()
    except (InputError, FloatingPointError, OSError) as error:
        sys.exit(f'error: {error}')
    except ModuleNotFoundError as error:
        if error.name not in TRAINING_LIBRARIES:
            raise
        sys.exit(
            f'error: {error.name} is not installed. Training, testing, the data tools and models '
            "other than ONNX files need it: run `pip install '/path/to/mmcrrs[lite]'`."
        )
    except KeyboardInterrupt:
        sys.exit(130)
    sys.exit(status)
