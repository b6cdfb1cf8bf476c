"""Lets IPython's `%autoreload` update a fused function, as it does a plain one."""

import sys
from typing import Any

from fusejit.frontend.current import Transparent


def teach_autoreload() -> None:
    """A reload decorates the new function before it updates the old, so that is early enough."""
    extension = sys.modules.get("IPython.extensions.autoreload")
    if extension and (_are_fused, _update) not in extension.UPDATE_RULES:
        extension.UPDATE_RULES.append((_are_fused, _update))


def _are_fused(old: object, new: object) -> bool:
    return isinstance(old, Transparent) and type(new) is type(old)


def _update(old: Any, new: Any) -> None:
    sys.modules["IPython.extensions.autoreload"].update_generic(old.__wrapped__, new.__wrapped__)
    old.__init__(old.__wrapped__, new._options)
