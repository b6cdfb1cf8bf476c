"""The short cut for Python loops over single elements, which go straight to storage."""

from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import Recorded, new_view, read_only
from fusejit.frontend.numpy.functions.keys import sliced
from fusejit.frontend.tape.session import THREAD

_INTEGERS = frozenset({int, np.int64, np.int32})


def read_element(array: Recorded, key: Any) -> Any:
    """The element, or the row on the way to one as in `a[i][j]`. None for any other key."""
    storage = _storage(array, key)
    if storage is None:
        return None
    found = storage[key]
    if isinstance(found, np.generic):
        return found
    parts = tuple(map(int, key)) if type(key) is tuple else (int(key),)
    form, offset, _ = sliced(array._resolved().form, parts)
    row = new_view(array._session, array, form, offset)
    row._direct = found
    return row


def write_element(array: Recorded, key: Any, value: Any) -> bool:
    """Whether `key` picks an element, which has then been written."""
    storage = _storage(array, key)
    if storage is None or storage.ndim != (len(key) if type(key) is tuple else 1):
        return False
    storage[key] = value
    array._session.exposures += 1
    array._resolved().buffer.known = None
    return True


def _storage(array: Recorded, key: Any) -> Any:
    """The array's current storage, if `key` has only integers."""
    session = array._session
    for part in key if type(key) is tuple else (key,):
        if type(part) not in _INTEGERS:
            return None
    storage = array._direct
    # An element of a record array is a view, which must not get out.
    if session is not THREAD.session or (storage is None and array.dtype.names):
        return None
    if session.pending.ops or session.transcript or session.dry_run:
        session.leave_elements_to_numpy()
    if storage is None:
        storage = session.expose(array._resolved())
        storage = array._direct = storage if array._writeable else read_only(storage)
    if session.options.may_give_up:
        session.count_work(1, 1)
    return storage
