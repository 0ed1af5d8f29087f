"""Decoding and writing beside the network, so that a second core helps."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any, TypeVar

T = TypeVar('T')
# How many frames may wait between two threads.
DEPTH = 3


def ahead(items: Generator[T, None, None]) -> Generator[T, None, None]:
    """The same items and errors, made in another thread a little before they are asked for."""
    end: Any = object()
    with closing(items), ThreadPoolExecutor(1, 'mmcrrs-read') as pool:
        waiting = deque(pool.submit(next, items, end) for _ in range(DEPTH))
        try:
            while (item := waiting.popleft().result()) is not end:
                waiting.append(pool.submit(next, items, end))
                yield item
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def behind(
    take: Callable[[T], None], finish: Callable[[bool], None]
) -> Iterator[Callable[[T], None]]:
    """A function that hands items to `take` in another thread, which calls `finish` at the end.

    Signals interrupt only the main thread, so an item that was handed over is taken whole, and
    `finish` runs, however the block ends. No item is taken after one has failed, and `finish` is
    told whether all went well.
    """
    waiting: deque[Future[None]] = deque()

    def after(earlier: Future[None] | None, item: T) -> None:
        if earlier:
            earlier.result()
        take(item)

    def hand_over(item: T) -> None:
        waiting.append(pool.submit(after, waiting[-1] if waiting else None, item))
        while len(waiting) > DEPTH or (waiting and waiting[0].done()):
            waiting[0].result()
            waiting.popleft()

    with ThreadPoolExecutor(1, 'mmcrrs-write') as pool:
        try:
            yield hand_over
        finally:
            last = pool.submit(lambda: finish(not any(own.exception() for own in waiting)))
            for future in (*waiting, last):
                future.result()
