"""The short cut for Python loops over single elements, which go straight to storage."""

from typing import Any

import numpy as np

from fusejit.trace.array import Recorded, read_only
from fusejit.trace.session import THREAD

_INTEGERS = frozenset({int, np.int64, np.int32})


def read_element(array: Recorded, key: Any) -> Any:
    """The element, or None if `key` picks something else."""
    storage = _storage(array, key)
    return None if storage is None else storage[key]


def write_element(array: Recorded, key: Any, value: Any) -> bool:
    """Whether `key` picks an element, which has then been written."""
    storage = _storage(array, key)
    if storage is None:
        return False
    storage[key] = value
    array._session.exposures += 1
    array._resolved().buffer.known = None
    return True


def _storage(array: Recorded, key: Any) -> Any:
    session = array._session
    parts = key if type(key) is tuple else (key,)
    if session is not THREAD.session or not _INTEGERS.issuperset(map(type, parts)):
        return None
    storage = array._direct
    if len(parts) != (array.ndim if storage is None else storage.ndim):
        return None
    if session.pending.ops or session.transcript or session.rehearsal:
        session.leave_elements_to_numpy()
    if storage is None:
        storage = session.expose(array._resolved())
        storage = array._direct = storage if array._writeable else read_only(storage)
    if session.options.may_give_up:
        session.count_work(1, 1)
        if session.gave_up:
            session.retire()
    return storage
