"""Fills the holes in the grammar's templates.

    $vec     an expression of that kind
    $VEC     a variable, attribute or entry that holds that kind
    $+VEC    a new variable, which later lines may use
    $VEC1    the same text wherever the template repeats that hole

A template with a hole that the scope cannot fill is passed over.
"""

import itertools
import re
import textwrap
from dataclasses import dataclass, field, replace

from property_tests.python_fuzzer.expressions import BRANCHES, CHOICES, LEAVES, WINDOWS
from property_tests.python_fuzzer.statements import (
    FAILURES,
    FEATURES,
    LOOPS,
    PROFILES,
    WEIGHTS,
    WITHOUT_QUESTIONS,
)

_HOLE = re.compile(r"\$(\+?)([A-Za-z_]+)(\d?)")
_ARRAYS = ("vec", "mat", "part")
_MOST_NESTED_LOOPS = 2
# Some scripts keep to single elements. Others never ask for an array's values, as a branch does,
# so that their loops roll and their segments grow long.
_WHOLE_ARRAYS = re.compile(r"\$(reduction|count|verdict)")
_QUESTIONS = re.compile(r"\$(test|int|complex|IVEC\[)|math| or |^(min|max|float)\(")
_STEMS = {
    "VEC": "w", "MAT": "m", "MASK": "mask", "NUM": "x", "INT": "h", "COMPLEX": "z", "INDEX": "i",
    "INNER": "j", "COUNTER": "t", "POSITION": "at", "LIST": "kept", "GRID": "g", "FUNCTION": "f",
    "OTHER": "o", "ROW": "row",
}  # fmt: skip
# What each kind of helper returns.
_HELPERS = {"vec_helper": "$vec", "num_helper": "$num", "procedure": "None", "method": "None"}

GLOBALS = {"VEC": ["FIELD"], "NUM": ["GAIN"], "INT": ["COUNT"], "LIST": ["HISTORY"]}


def attributes(grid):
    return {
        "GRID": [grid],
        "VEC": [f"{grid}.u", f"{grid}.old"],
        "NUM": [f"{grid}.dt"],
        "INT": [f"{grid}.ticks"],
        "LIST": [f"{grid}.log"],
    }


def joined(*scopes):
    return {
        kind: [place for scope in scopes for place in scope.get(kind, ())]
        for kind in itertools.chain(*scopes)
    }


class _Unfillable(Exception):
    pass


@dataclass
class Context:
    """`places` are by kind. `loops` counts those of the callers too."""

    places: dict[str, list[str]]
    result: str
    loops: int = 0
    may_break: bool = False
    depth: int = 0
    shape: str = "vec"
    window: list[str] = field(default_factory=list)


class Drawer:
    """Draws the functions of one script. Each script has its own odds, as in swarm testing."""

    def __init__(self, rng, profile, without):
        self._rng = rng
        column = PROFILES.index(profile)
        self._weights = {
            feature: weights[column] * rng.choice((0.02, 1, 1, 3))
            for feature, weights in WEIGHTS.items()
            if weights[column] and feature not in without
        }
        self._depth = rng.choice((1, 1, 2))
        self._avoided = None
        if profile == "elements" and rng.random() < 0.8:
            self._avoided = _WHOLE_ARRAYS
        elif profile != "elements" and rng.random() < 0.3:
            self._avoided = _QUESTIONS
            self._weights = {f: w for f, w in self._weights.items() if f in WITHOUT_QUESTIONS}
        self._statements_left = rng.choice((4, 7, 10))
        self._serials = itertools.count(1)
        self._helpers = {kind: [] for kind in _HELPERS}
        self._has_globals = rng.random() < 0.4
        self._in_helper = False
        self.functions, self.methods, self.features = [], [], set()

    def function(self, header, context, opening=(), is_a_loop=False):
        if self._has_globals:
            context.places = joined(context.places, GLOBALS)
        lines = [self.fill(line, context) for line in opening]
        if self._rng.random() < 0.4:
            lines.append(self.fill("$+VEC = $VEC * $float", context))
        if self._weights.get("lists", 0) > 1 and self._rng.random() < 0.4:
            lines.append(self.fill("$+ROW = [$float, $NUM]", context))
        if is_a_loop:
            lines += [self._statement(context) for _ in range(self._rng.choice((0, 0, 1)))]
            lines.append(self._statement(context, LOOPS))
        lines += [self._statement(context) for _ in range(not is_a_loop)]
        while self._statements_left > 0 and self._rng.random() < (0.4 if is_a_loop else 0.8):
            lines.append(self._statement(context))
        body = "\n".join([*lines, self.fill("$return", context)])
        if used := [name for (name,) in GLOBALS.values() if name in body]:
            body = f"global {', '.join(used)}\n{body}"
        return f"def {header}:\n{textwrap.indent(body, '    ')}"

    def fill(self, template, context, bound=None):
        bound = {} if bound is None else bound
        lines = []
        for line in template.split("\n"):
            new = []

            def filled(hole, new=new):
                is_new, kind, number = hole.groups()
                if is_new:
                    text = f"{_STEMS[kind]}{next(self._serials)}"
                    new.append((kind, text))
                elif number and (kind, number) in bound:
                    return bound[kind, number]
                else:
                    text = self._draw(kind, context)
                bound[kind, number] = text
                return text

            text = line.lstrip()
            lines.append(textwrap.indent(_HOLE.sub(filled, text), line[: -len(text)]))
            # A function is declared by its `def`, but must not be called from its own body.
            if new and not text.startswith("def "):
                context.places = joined(context.places, *({kind: [name]} for kind, name in new))
        return "\n".join(lines)

    def _draw(self, kind, context):
        if kind.isupper():
            return self._place(context.places.get(kind))
        if kind in LEAVES or kind == "same":
            return self._expression(context.shape if kind == "same" else kind, context)
        if kind in CHOICES:
            return self._one_of(CHOICES[kind], context)
        if kind in _HELPERS:
            return self._helper(kind, context)
        match kind:
            case "piece":
                return self._piece(context)
            case "statement":
                return self._statement(replace(context))
            case "body":
                return self._block(replace(context))
            case "loop" if context.loops < _MOST_NESTED_LOOPS:
                return self._block(replace(context, loops=context.loops + 1, may_break=True))
            case "failure":
                return self._one_of(FAILURES, context)
            case "return":
                return self.fill(f"return {context.result}", replace(context, window=[]))
            case "break" | "continue" if context.may_break:
                return kind
        raise _Unfillable

    def _place(self, places):
        if not places:
            raise _Unfillable
        # Statements that meet in a few variables interfere more.
        return self._rng.choice(self._rng.choice((places, places, places[:1], places[-1:])))

    def _one_of(self, weights, context, fill=None):
        weights = dict(weights)
        while weights:
            (template,) = self._rng.choices(list(weights), list(weights.values()))
            places = context.places
            try:
                return (fill or self.fill)(template, context)
            except _Unfillable:
                context.places = places
                del weights[template]
        raise _Unfillable

    def _expression(self, kind, context):
        odds = 0.12 if kind == "index" else 0.65
        is_leaf = context.depth >= self._depth or self._rng.random() > odds
        options = (LEAVES if is_leaf else BRANCHES)[kind]
        if self._avoided:
            options = {text: n for text, n in options.items() if not self._avoided.search(text)}
        shape = kind if kind in _ARRAYS else context.shape
        return self._one_of(options, replace(context, depth=context.depth + 1, shape=shape))

    def _piece(self, context):
        def instantiated(window, context):
            bound = {}
            for hole in sorted(set(re.findall(r"\$[A-Z]+\d", "".join(window)))):
                self.fill(hole, context, bound)
            if all("$MAT" in piece for piece in window):
                self.fill("$MAT", context)
            return [_HOLE.sub(lambda h: bound.get((h[2], h[3]), h[0]), piece) for piece in window]

        if not context.window:
            context.window += self._one_of(WINDOWS, context, instantiated)
        return self._one_of(dict.fromkeys(context.window, 1), context)

    def _block(self, context):
        statements = [self._statement(context)]
        while self._statements_left > 0 and self._rng.random() < 0.6:
            statements.append(self._statement(context))
        return "\n".join(statements)

    def _statement(self, context, features=None):
        self._statements_left -= 1

        def of_feature(feature, context):
            templates = FEATURES[feature]
            if self._statements_left < 0 and not features:
                templates = [t for t in templates if not re.search("body|loop|statement", t)]
            if context.loops:
                room = _MOST_NESTED_LOOPS - context.loops
                templates = [t for t in templates if t.count("for $") <= room]
            context.window = []
            text = self._one_of(dict.fromkeys(templates, 1), context)
            self.features.add(feature)
            return text

        weights = {f: w for f, w in self._weights.items() if not features or f in features}
        return self._one_of(weights, context, of_feature)

    def _helper(self, kind, caller):
        """The name of a helper, which is drawn when it is first needed."""
        known = self._helpers[kind]
        if known and (self._in_helper or self._rng.random() < 0.7):
            return self._rng.choice(known)
        if self._in_helper or "helpers" not in self._weights:
            raise _Unfillable
        name = f"{kind}{next(self._serials)}"
        places = {"VEC": ["u", "v"], "NUM": ["s"]}
        header, definitions = f"{name}(u, v, s=0.5)", self.functions
        if kind == "method":
            places = joined(attributes("self"), {"VEC": ["v"], "NUM": ["s"]})
            header, definitions = f"{name}(self, v, s)", self.methods
        context = Context(places, _HELPERS[kind], loops=max(1, caller.loops))
        left, self._statements_left, self._in_helper = self._statements_left, 2, True
        definitions.append(self.function(header, context, ["n, steps = len(v), 4"]))
        self._statements_left, self._in_helper = left - 1, False
        known.append(name)
        return name
