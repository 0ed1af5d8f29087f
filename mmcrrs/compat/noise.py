"""Warnings that MMEngine and MMDetection cause and that a user can do nothing about."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

KNOWN_WARNINGS = (
    r'`torch\.jit\.(script|interface)` is deprecated',
    r'`TorchScript` support for functional optimizers is deprecated',
    r'`torch\.cuda\.amp\.(autocast|GradScaler)\(args\.\.\.\)` is deprecated',
    r'torch\.meshgrid: in an upcoming release',
    r'pkg_resources is deprecated as an API',
    r'``MultiScaleDeformableAttention`` has been moved',
)

# The first is a line for every parameter, a few hundred in all, that repeats the config.
KNOWN_LOG_LINES = (
    'paramwise_options -- ',
    '"FileClient" will be',
    '"HardDiskBackend" is the alias',
)
# A warning for each frozen parameter ends so.
FROZEN = 'is skipped since its requires_grad=False'


def is_news(record: logging.LogRecord) -> bool:
    """A logging filter that drops exactly those lines."""
    text = str(record.msg)
    return not text.startswith(KNOWN_LOG_LINES) and not text.endswith(FROZEN)


def silence_known_warnings() -> None:
    """Filter exactly those warnings, by message."""
    for message in KNOWN_WARNINGS:
        warnings.filterwarnings('ignore', message)
    # From Python 3.12 on, as MMDetection's docstrings are first compiled.
    warnings.filterwarnings('ignore', '.*invalid escape sequence', SyntaxWarning, r'.*\bmmdet\b')


@contextmanager
def quiet_logs() -> Iterator[None]:
    """Drop the log meanwhile, but for errors, where the caller reports the outcome itself."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)
