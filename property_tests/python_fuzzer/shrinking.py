"""Cuts a failing script down by edits to its syntax tree, while it fails in the same way."""

import ast
import contextlib
import inspect
import time
from dataclasses import replace

from property_tests.python_fuzzer import observing
from property_tests.python_fuzzer.checking import Unfit, check
from property_tests.python_fuzzer.engines import LOOP_ENGINES, OPTIONS

SECONDS = 45

_MAIN = """\
if __name__ == "__main__":
    import functools

    import fusejit

    with open(__file__) as file:
        text = file.read().partition("\\n# " + "-" * 8)[0]
    fuse = functools.partial(fusejit.fuse, **{options})
    plain, fused = observe(text, __file__, lambda f: f), observe(text, {filename}, fuse)
    if difference := first_difference(plain, fused):
        sys.exit("After call {{}}, {{}}:\\n  NumPy:   {{}}\\n  fusejit: {{}}".format(*difference))
"""


def shrink(case, failure, seconds=SECONDS):
    """The smallest case that was found in the time, with its failure."""
    deadline, tried = time.monotonic() + seconds, set()

    def attempt(**changes):
        nonlocal case, failure
        candidate = replace(case, **changes)
        if candidate in tried:
            return False
        tried.add(candidate)
        with contextlib.suppress(Unfit):
            raised, found = check(candidate)
            is_whole = not any("NameError" in str(error) for error in raised)
            if found and found.kind == failure.kind and is_whole:
                case, failure = candidate, found
                return True
        return False

    if case.engine not in ("tiled", *LOOP_ENGINES):
        attempt(engine="interpreter")
    attempt(source=_tidied(ast.parse(case.source)))
    before = None
    while before != case.source:
        before = case.source
        for edits in (_cuts, _unwrappings, _unused_parameters, _simplifications):
            done = 0
            while time.monotonic() < deadline and (source := _edited(case.source, edits, done)):
                # After a success, the next edit has taken this one's number.
                done += not attempt(source=source)
    if case.engine in ("interpreter", "tiled"):
        attempt(engine="checker")
    return case, failure


def reproducer(case, failure):
    """A script that needs only NumPy and fusejit, and exits with the difference."""
    note = f"On the {case.engine} engine, {failure.message}"
    filename = "__file__" if case.has_file else '"<no source>"'
    main = _MAIN.format(options=OPTIONS[case.engine], filename=filename)
    harness = inspect.getsource(observing).partition("\n\n")[2]
    comment = "".join(f"# {line}\n" for line in note.splitlines())
    return (
        f"{case.source}\n\n# {'-' * 40} The rest runs and compares.\n{comment}\n{harness}\n\n{main}"
    )


def _edited(source, edits, number):
    """`source` after one of its edits, or None past the last.

    An edit is (a list or a node, an index or a field, the new value), or (a function, None, None).
    """
    tree = ast.parse(source)
    possible = list(edits(tree))
    if number >= len(possible):
        return None
    place, where, new = possible[number]
    if isinstance(place, list):
        place[where] = new
    elif callable(place):
        place()
    else:
        setattr(place, where, new)
    return _tidied(tree)


def _tidied(tree):
    """The text of `tree`, without the definitions and declarations that nothing uses."""
    used = {"session"}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            used.add(node.id)
    tree.body = [node for node in tree.body if _defined(node) in used]
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt | ast.excepthandler | ast.match_case):
            if getattr(node, "body", None) == []:
                node.body = [ast.Pass()]
            if isinstance(node, ast.Try) and not (node.handlers or node.finalbody):
                node.finalbody = [ast.Pass()]
    return ast.unparse(tree) + "\n"


def _defined(node):
    match node:
        case ast.Import([alias]):
            return alias.asname or alias.name
        case ast.Assign([ast.Name(name)]):
            return name
    return node.name


def _blocks(tree):
    # The session comes first, since each call less makes every later attempt cheaper.
    for top in reversed(tree.body):
        for node in ast.walk(top):
            for name in ("body", "orelse", "finalbody"):
                if isinstance(block := getattr(node, name, None), list) and block:
                    yield block


def _cuts(tree):
    for block in _blocks(tree):
        for width in (4, 1):
            for stop in range(len(block), width - 1, -width):
                if not isinstance(block[stop - 1], ast.Pass) or len(block) > 1:
                    yield block, slice(stop - width, stop), []


def _unwrappings(tree):
    for block in _blocks(tree):
        for position, node in enumerate(block):
            if not isinstance(node, ast.FunctionDef):
                for name in ("body", "orelse", "finalbody"):
                    if inner := getattr(node, name, None):
                        yield block, slice(position, position + 1), inner


def _unused_parameters(tree):
    for function in tree.body:
        if getattr(function, "name", "") == "program":
            calls = [
                node
                for node in ast.walk(tree)
                if isinstance(node, ast.Call) and ast.unparse(node).startswith("call(fused")
            ]
            for position in range(len(function.args.args)):

                def remove(position=position, function=function, calls=calls):
                    del function.args.args[position]
                    for call in calls:
                        del call.args[position + 1 : position + 2]

                yield remove, None, None


def _simplifications(tree):
    """An expression becomes one of its operands, or a constant."""
    functions = [top for top in tree.body if getattr(top, "name", "") not in ("session", "field")]
    for parent in (node for top in reversed(functions) for node in ast.walk(top)):
        if isinstance(parent, ast.JoinedStr | ast.pattern):
            continue
        for name, field in ast.iter_fields(parent):
            many = isinstance(field, list)
            for position, node in enumerate(field if many else [field]):
                if name not in ("func", "decorator_list", "type"):
                    for simpler in _simpler(node):
                        yield (field, position, simpler) if many else (parent, name, simpler)


def _simpler(node):
    is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
    if not (isinstance(node, ast.expr) and is_read) or isinstance(node, ast.Name | ast.Constant):
        return []
    parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
    if isinstance(node, ast.Call):
        owner = getattr(node.func, "value", None)
        is_method = owner and ast.unparse(owner).split(".")[0] not in ("np", "math")
        parts = [owner] * bool(is_method) + node.args
    return [ast.Constant(1), *(part for part in parts if not isinstance(part, ast.Slice))]
