"""Distinct Python identifiers for a kernel's variables, as near the user's own as can be."""

import keyword
import re
import unicodedata
from collections.abc import Hashable

from fusejit.lower.kernel_ir import TEMPORARY
from fusejit.scalars import RESERVED_NAMES

INTRINSICS = frozenset(
    {
        "clamp_index",
        "commit_copies",
        "copy_async",
        "cuda",
        "floor_div",
        "floor_mod",
        "load_span",
        "load_vector",
        "opaque_zero",
        "prefetch",
        "shuffle_xor",
        "store_span",
        "store_vector",
        "stream_store",
        "transpose_square",
        "unroll",
        "wait_copies",
        "wrap",
    }
)
_RESERVED = RESERVED_NAMES | INTRINSICS | {*keyword.kwlist, "range", "min", "max"}


class Names:
    def __init__(self) -> None:
        self._given: dict[Hashable, str] = {}
        self._taken = set(_RESERVED)
        self._counts: dict[str, int] = {}

    def of(self, thing: Hashable, wish: str) -> str:
        if thing not in self._given:
            self._given[thing] = self.fresh(wish)
        return self._given[thing]

    def fresh(self, wish: str) -> str:
        name = stem = "t" if wish == TEMPORARY else _identifier(wish)
        # Temporaries are always numbered.
        while name in self._taken or name.endswith(("_", "_v")) or (wish, name) == (TEMPORARY, "t"):
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}{'_' * stem[-1].isdigit()}{self._counts[stem]}"
        self._taken.add(name)
        return name


def _identifier(text: str) -> str:
    # Python compares identifiers in this normal form.
    word = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", text)).lstrip("_")
    return word if word.isidentifier() else "value"
