"""Whole scripts: a `program`, what it needs, and a `session` that calls it several times."""

import random
import re
import textwrap
from dataclasses import dataclass

from property_tests.python_fuzzer.drawing import Context, Drawer, attributes, joined

_MODULES = ("cmath", "contextlib", "copy", "functools", "math", "pickle", "random", "threading")

# Each is in a script only if the script names it.
_DEFINITIONS = {
    "Grid": """\
class Grid:
    scale = 2

    def __init__(self, u):
        self.u, self.old = u, u * 0
        self.dt, self.ticks, self.log = 0.25, 0, []

    @property
    def doubled(self):
        return self.u * self.scale

    @property
    def level(self):
        return self.u[0] + self.dt

    @level.setter
    def level(self, value):
        self.ticks += 1
        self.u[0] = value""",
    "coarsened": """\
def coarsened(u):
    if len(u) < 2:
        return u * 0.5
    result = u.copy()
    result[::2] -= coarsened(u[::2])
    return result""",
    "progress": """\
def progress(items):
    for item in items:
        print("before", item)
        yield item""",
    "first_above": """\
def first_above(u, level):
    for place in range(len(u)):
        if u[place] > level:
            return u[place]
    return 0""",
    "unread": """\
def unread(value):
    print("called back")
    return next(iter({0: value}.values()))""",
    "Countdown": """\
class Countdown:
    def __init__(self, first):
        self.first = first

    def __iter__(self):
        self.left = self.first
        return self

    def __next__(self):
        self.left -= 1
        if self.left < 0:
            raise StopIteration
        return self.left""",
    "field": """\
def field(seed, shape, dtype):
    values = np.random.default_rng(seed).integers(-8, 9, shape)
    return (values / 4 if np.dtype(dtype).kind == "f" else values // 2).astype(dtype)""",
    "FIELD": "FIELD = None",
    "GAIN": "GAIN = 0.5",
    "COUNT": "COUNT = 0",
    "HISTORY": "HISTORY = []",
    "TAPS": "TAPS = [0.25, 2, -0.5]",
    "WEIGHTS": "WEIGHTS = (0.5, 0.25, -1.0)",
    "DICE": "DICE = random.Random(0)",
    "LOCK": "LOCK = threading.RLock()",
    "RANDOM": "RANDOM = np.random.default_rng(0)",
    "overwrite": """\
def overwrite(result):
    for item in result if isinstance(result, tuple) else ():
        if isinstance(item, np.ndarray):
            item[...] = 1""",
}

_PARAMETERS = {
    "b": {"VEC": ["b"]},
    "m": {"MAT": ["m"]},
    "k": {"IVEC": ["k"]},
    "grid": attributes("grid"),
    "box": {"VEC": ["box['u']", "box['fields'][0]"], "NUM": ["box['bias']"], "DICT": ["box"]},
}

# The ways to give each variable of a session a value. `{v}` is a new vector.
_SETTINGS = {
    "a": [*["{v}"] * 4, "{wide}[::2]", "{v}[::-1]", "{wide}[1:n + 1]"],
    "b": [*["{v}"] * 6, "a", "a[::-1]", "a[:]"],
    "m": [*["{square}"] * 3, "{square}.T", "{square}[::-1]"],
    "k": ["{integers}"],
    "s": ["0.5", "2", "1.5", "-0.25", "0.0", "3", "True", "np.float32(0.5)", "np.float64(2)"],
    "steps": ["4", "5", "6", "7", "4", "5", "0", "1", "2"],
    "grid": ["Grid({v})", "Grid({v})", "Grid(a)"],
    "box": ["{{'u': {v}, 'fields': [{v}], 'bias': 1.5}}", "{{'u': a, 'fields': [{v}], 'bias': 2}}"],
    "FIELD": ["{v}", "{v}", "{v}", "a"],
}

# What else may change between two calls, by a name that the script must have.
_CHANGES = {
    "a": [
        "a[:] = {v}",
        "a[0] += 1",
        "a[1] = np.nan",
        "a[-1] = -0.0",
        "a = a.copy()",
        "overwrite(result)",
        "a = a[:]\na.flags.writeable = False",
    ],
    "b": ["a, b = b, a", "both = {wide}\na, b = both[:n], both[1:n + 1]", "b = a"],
    "m": ["a = m[1]", "m *= -1"],
    "grid": [
        "grid.dt = 2",
        "grid.u = {v}",
        "grid.old = grid.u",
        "grid.ticks += 3",
        "grid.log = []",
    ],
    "doubled": ["Grid.scale = 3", "grid.scale = -1", "Grid.doubled = property(lambda g: -g.u)"],
    "box": ["box['bias'] = 0.25", "box['u'] = {v}", "box['fields'].insert(0, {v})"],
    "GAIN": ["GAIN = 2", "GAIN = np.float32(0.25)", "GAIN = -0.5"],
    "COUNT": ["COUNT = 5"],
    "FIELD": ["FIELD[-1] = 3"],
    "HISTORY": ["HISTORY.clear()", "HISTORY = [1]"],
    "TAPS": ["TAPS[1] = 0.75", "TAPS.reverse()"],
    "WEIGHTS": ["WEIGHTS = (1, 2, 3)", "WEIGHTS = (0.5, -0.0, 2.0)"],
    r"num_helper\d+": ["{name}.__defaults__ = (3,)", "{name} = lambda u, v, s=1: u[0] - s"],
    r"vec_helper\d+": ["{name}.__code__ = (lambda u, v, s: v * s).__code__"],
    r"procedure\d+": ["{name} = fuse({name})"],
    r"method\d+": ["Grid.{name} = fuse(Grid.{name})", "call(fuse(Grid.{name}), grid, a, 2)"],
}


@dataclass(frozen=True)
class Script:
    source: str
    features: frozenset[str]


def draw_script(seed, profile, without=()):
    rng = random.Random(f"{profile} {seed}")
    drawer = Drawer(rng, profile, without)
    odds = {"b": 0.8, "m": 0.5, "k": 0.7 if profile == "elements" else 0.3, "grid": 0.3, "box": 0.2}
    chosen = [name for name in _PARAMETERS if rng.random() < odds[name]]
    places = joined({"VEC": ["a"], "NUM": ["x", "s"], "INT": ["h"]}, *map(_PARAMETERS.get, chosen))
    parameters = ", ".join(["a", *chosen, "s", "steps"])
    program = drawer.function(
        f"program({parameters})",
        Context(places, "$anything, $anything, x, h"),
        ["n = len(a)", "x, h = $start, $int_start"],
        is_a_loop=profile != "python",
    )
    functions = "\n\n\n".join([*drawer.functions, program])
    session = _session(rng, "\n".join([functions, *drawer.methods]), parameters)
    return Script(
        _assembled(f"{functions}\n\n\n{session}", drawer.methods), frozenset(drawer.features)
    )


def _mentions(text, name):
    return re.search(rf"\b{name}\b", text)


def _session(rng, functions, parameters):
    names = parameters.split(", ") + ["FIELD"] * bool(_mentions(functions, "FIELD"))
    usual = rng.choice(["float64"] * 5 + ["float32"] * 2 + ["float16"])

    def filled(template, name=""):
        def floats(shape):
            dtype = usual if rng.random() < 0.85 else rng.choice(["float32", "float64"])
            return f"field({rng.randrange(99)}, {shape}, '{dtype}')"

        kind = rng.choice(["int64"] * 4 + ["int32", "int16", "int8", "uint8", "uint32"])
        while "{v}" in template:
            template = template.replace("{v}", floats("n"), 1)
        integers = f"field({rng.randrange(99)}, n, '{kind}')"
        shapes = {"wide": floats("2 * n"), "square": floats("(n, n)")}
        return template.format(integers=integers, name=name, **shapes)

    def setting(name):
        return f"{name} = {filled(rng.choice(_SETTINGS[name]))}"

    def fresh():
        return [f"n = {rng.choice((3, 4, 5, 5, 6))}", *map(setting, names)]

    changes = [
        (template, found[0])
        for name, templates in _CHANGES.items()
        if (found := _mentions(functions, name))
        for template in templates
        if "grid" in names or "grid" not in template
    ]
    call = f"result = call(fused, {parameters})"
    lines = ["fused = fuse(program)", *fresh(), call]
    for _ in range(rng.choice((1, 2, 3))):
        match rng.choices(("nothing", "change", "setting", "size"), (3, 5, 2, 1))[0]:
            case "change":
                lines.append(filled(*rng.choice(changes)))
            case "setting":
                lines.append(setting(rng.choice(names)))
            case "size":
                lines += fresh()
        lines.append(call)
    body = "\n".join(lines)
    if rebound := sorted(set(re.findall(r"^([A-Z]+|[a-z_]+\d+) = ", body, re.MULTILINE))):
        body = f"global {', '.join(rebound)}\n{body}"
    return f"def session(fuse, call):\n{textwrap.indent(body, '    ')}"


def _assembled(text, methods):
    definitions = dict(_DEFINITIONS)
    definitions["Grid"] += "".join(f"\n\n{textwrap.indent(method, '    ')}" for method in methods)
    for name, definition in definitions.items():
        if _mentions(text, name):
            text = f"{definition}\n\n\n{text}"
    imports = "".join(f"import {module}\n" for module in _MODULES if _mentions(text, module))
    return f"{imports}import numpy as np\n\n\n{text}\n"
