"""Source is used only if it compiles to the code that is running."""

import ast
import linecache
import runpy
import subprocess
import sys
from types import CellType, FunctionType

from fusejit.frontend.code.source import definition_of, recompile

MODULE = """
from __future__ import annotations
import math

def plain(x):
    def inner(y: Missing): return y
    return math.floor(x), inner.__qualname__, plain.__name__

class Base:
    def get(self): return 1

class Child(Base):
    __secret = 2
    @staticmethod
    def other(): pass
    def get(self): return super().get() + self.__secret

first, second = lambda x: x + 1, lambda x: lambda y: x * y
"""


def loaded(folder, text=MODULE):
    (path := folder / "module.py").write_text(text)
    return runpy.run_path(str(path))


def rebuilt(function, **extra):
    code = recompile(function.__code__, definition_of(function.__code__), list(extra))
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    cells |= {name: CellType(value) for name, value in extra.items()}
    return FunctionType(code, function.__globals__, closure=tuple(map(cells.get, code.co_freevars)))


def test_a_recompiled_function_does_what_the_original_does(tmp_path):
    found = loaded(tmp_path)
    plain, child = found["plain"], found["Child"]
    assert rebuilt(plain, extra=1)(2.5) == (2, "plain.<locals>.inner", "plain")
    assert rebuilt(child.get)(child()) == 3
    assert rebuilt(child.get).__code__.co_qualname == "Child.get"
    assert definition_of(child.other.__code__).name == "other"


def test_lambdas_on_one_line_are_told_apart(tmp_path):
    found = loaded(tmp_path)
    functions = found["first"], found["second"], found["second"](2)
    bodies = [ast.unparse(definition_of(each.__code__).body) for each in functions]
    assert bodies == ["x + 1", "lambda y: x * y", "x * y"]


def test_an_edited_file_is_not_trusted_until_it_is_run_again(tmp_path):
    old = loaded(tmp_path, "def f(): return 1")["f"]
    linecache.getlines(old.__code__.co_filename)
    stale = loaded(tmp_path, "def f(): return 22")["f"]
    new = loaded(tmp_path, "def f(): return 333")["f"]
    assert rebuilt(new)() == 333
    assert definition_of(stale.__code__) is None
    assert definition_of(eval("lambda: 1").__code__) is None


def test_decorating_loads_neither_numpy_nor_the_recorder():
    script = "import sys, fusejit; fusejit.fuse(len, backend='cpu'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "fusejit.ir", "fusejit.frontend.tape"} & set(modules)
