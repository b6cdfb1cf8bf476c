"""The little of the front end that the decorator needs before anything is recorded."""

import threading
from typing import Any


class _Thread(threading.local):
    # The `tape.session.Session` that this thread is recording, if any.
    session: Any = None
    # The one that it has given up on, if that call's frames still run with hooks.
    retired: Any = None


THREAD = _Thread()


class Transparent:
    """Base of wrappers whose call means exactly a call of `__wrapped__`."""

    __wrapped__: Any
