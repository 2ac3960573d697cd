"""A library's setting for the whole process, which is ours only while we use that library."""

from collections.abc import Callable
from threading import Lock
from typing import Any


class Borrowed:
    """Has `value` from when a first thread enters until the last one leaves."""

    def __init__(self, value: Any, get: Callable[[], Any], put: Callable[[Any], object]) -> None:
        self._value, self._get, self._put = value, get, put
        self._lock, self._users = Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._hosts_value = self._get()
                self._put(self._value)
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._put(self._hosts_value)
