"""`programs`: writes a NumPy function line by line, running each line to see what may follow."""

import linecache
import re
import textwrap
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from hypothesis import strategies as st

from fusejit.testing.choices import Chooser, independent
from fusejit.testing.random_expressions import EXPRESSIONS, Context, Value
from fusejit.testing.random_inputs import DTYPES, draw_array, draw_shape
from fusejit.testing.random_mutations import MUTATIONS
from fusejit.testing.random_statements import STATEMENTS

_IMPORTS = (
    "import numpy as np\nfrom numpy.lib.stride_tricks import sliding_window_view\nimport fusejit\n"
)
_MOST_LINES = 6
# A stale value takes several writes and reads in the right order to show.
_MOST_MUTATING_LINES = 14
_MOST_ELEMENTS = 240
_MOST_AXES = 4


@dataclass(frozen=True, repr=False, eq=False)
class DrawnProgram:
    """`source` defines `function` and `args`."""

    source: str
    function: Callable[..., Any]
    args: tuple[Any, ...]

    def __repr__(self) -> str:
        return self.source

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Hypothesis would indent the source, or show this as a call."""
        printer.text(f"\n{self.source}")


def programs(shapes: Sequence[tuple[int, ...]] = ()) -> st.SearchStrategy[DrawnProgram]:
    """NumPy functions with their inputs. An example has `.function` and `.args`, and prints both.

    The inputs are small, unless `shapes` lists the ones to choose from.
    """
    if not all(isinstance(shape, tuple | list) and shape for shape in shapes):
        raise ValueError(f"shapes must be a list like [(3, 4), (9,)], not {shapes}")
    return independent(_programs(shapes))


@st.composite
def _programs(draw: st.DrawFn, shapes: Sequence[tuple[int, ...]]) -> DrawnProgram:
    choose = Chooser(draw)
    parameters, inputs = _draw_inputs(
        choose, choose.among(shapes) if shapes else draw_shape(choose)
    )
    mutates = choose.chance(1, 7)
    body = _Body(choose, _IMPORTS + inputs, parameters, mutates)
    body.add_line()
    # A flag before each line lets the shrinker drop any of them.
    for count in range(1, _MOST_MUTATING_LINES if mutates else _MOST_LINES):
        if not choose.chance(19 if mutates else 18 if count < 3 else 12, 20):
            break
        body.add_line()
    listed = ", ".join(parameters)
    function = f"def function({listed}):\n{textwrap.indent(body.finish(), '    ')}"
    source = f"{_IMPORTS}\n{function}\n{inputs}args = ({listed}{',' * (len(parameters) == 1)})\n"
    namespace = _executed(source)
    return DrawnProgram(source, namespace["function"], namespace["args"])


def _executed(source: str) -> dict[str, Any]:
    name = f"<program {zlib.crc32(source.encode()):08x}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    namespace: dict[str, Any] = {"__name__": "program"}
    exec(compile(source, name, "exec"), namespace)
    return namespace


def _draw_inputs(choose: Chooser, shape: tuple[int, ...]) -> tuple[list[str], str]:
    dtype = choose.among(DTYPES)
    lines = ["rng = np.random.default_rng(0)", *draw_array(choose, "a", shape, dtype)]
    second = choose.among(("none", "alike", "none", "alike", "other type", "other shape", "view"))
    if second == "view":
        lines.append(f"b = {choose.among(('a', 'a[::-1]', 'a[..., 1:]', 'a.T'))}")
    elif second != "none":
        shape = draw_shape(choose) if second == "other shape" else shape
        lines += draw_array(
            choose, "b", shape, dtype if second == "alike" else choose.among(DTYPES)
        )
    return ["a"] if second == "none" else ["a", "b"], "".join(f"{line}\n" for line in lines)


class _Body:
    def __init__(self, choose: Chooser, inputs: str, parameters: list[str], mutates: bool) -> None:
        self._choose, self._inputs, self._mutates = choose, inputs, mutates
        self._namespace = _executed(inputs)
        self._names, self._lines = parameters[::-1], list[str]()
        self._most_elements = max(_MOST_ELEMENTS, 2 * self._namespace[parameters[0]].size)

    def add_line(self) -> None:
        """Draw a line. If NumPy refuses it or its result is too large, add 1 instead."""
        values = [Value(name, np.asarray(self._namespace[name])) for name in self._names[::-1]]
        context = Context(self._choose, values)
        arrays = [value for value in values if value.array.ndim]
        x = self._choose.among([arrays[0]] * (1 if self._mutates else 3 * len(arrays)) + arrays)
        name = f"v{len(self._lines)}"
        if self._mutates:
            line = self._choose.weighted(MUTATIONS)(context, x, name)
        elif self._choose.chance(1, 5):
            line = self._choose.weighted(STATEMENTS)(context, x, name)
        else:
            line = f"{name} = {self._choose.weighted(EXPRESSIONS)(context, x)}"
        if not self._runs(line, name):
            line = f"{name} = {x} + 1"
            # The refused line may have written before it failed.
            self._namespace = _executed(self._inputs)
            self._runs("\n".join([*self._lines, line]), name)
        self._lines.append(line)
        self._names += [name] if name in self._namespace else []

    def _runs(self, line: str, name: str) -> bool:
        try:
            with np.errstate(all="ignore"):
                exec(line, self._namespace)
        except (TypeError, ValueError, IndexError, OverflowError):
            return False
        result = np.asarray(self._namespace.get(name))
        return result.size <= self._most_elements and result.ndim <= _MOST_AXES

    def finish(self) -> str:
        """Return every variable that nothing else uses, and now and then one that is used."""
        text = "".join(f"{line}\n" for line in self._lines)
        returned = []
        for number in range(len(self._lines)):
            name, later = f"v{number}", " ".join(self._lines[number + 1 :])
            is_used = re.search(rf"\b{name}\b", later)
            if name in self._names and (not is_used or self._choose.chance(1, 6)):
                returned.append(name)
        return f"{text}return {', '.join(returned) or self._names[-1]}\n"
