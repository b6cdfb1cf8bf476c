"""The little of the front end that the decorator needs before anything is recorded."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fusejit.frontend.tape.session import Session


class _Thread(threading.local):
    session: Session | None = None


THREAD = _Thread()


class Transparent:
    """Base of wrappers whose call means exactly a call of `__wrapped__`."""

    __wrapped__: Any
