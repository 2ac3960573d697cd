"""Makes a generator's next items in another thread, while this one is used."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress


def ahead[T](items: Generator[T, None, None], count: int) -> Generator[T, None, None]:
    """Up to `count` wait. The generator is also closed in that thread, as GDAL's files need."""
    with ThreadPoolExecutor(1) as pool:
        coming = deque(pool.submit(next, items, None) for _ in range(count))
        try:
            while (item := coming.popleft().result()) is not None:
                coming.append(pool.submit(next, items, None))
                yield item
        finally:
            for future in coming:
                future.cancel()
            with suppress(RuntimeError):  # Python is ending, and has stopped the thread
                pool.submit(items.close)
