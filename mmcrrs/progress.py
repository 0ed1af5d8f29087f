"""Progress bars that show only on a terminal, and leave no line behind."""

from collections.abc import Generator, Iterable
from typing import TypeVar

from rich import progress
from rich.console import Console

T = TypeVar('T')


def track(items: Iterable[T], title: str, total: int | None = None) -> Generator[T, None, None]:
    """The items, with a bar on standard error while they are used up."""
    console = Console(stderr=True)
    hidden = not console.is_terminal
    yield from progress.track(items, title, total, console=console, transient=True, disable=hidden)
