"""Whether a script has more than one right answer, by the rules of docs/numerics.md.

The script runs on plain NumPy with each result that may differ moved as far as it may. If nothing
that it observes changes, a difference under `fuse` is a fault.
"""

import ast
import random
from fractions import Fraction

import numpy as np

from property_tests.python_fuzzer.observing import observe

_RUNS = 12
_SUMS = ("sum", "mean", "cumsum")
_PRODUCTS = ("dot", "vdot", "matmul", "convolve")
_ROUNDED = ("tanh", "sin", "norm")
_EXTREMES = ("min", "max", "minimum", "maximum", "clip")


def is_ambiguous(source, expected):
    tree = ast.fix_missing_locations(_Perturber().visit(ast.parse(source)))
    for run in range(_RUNS):
        perturb = _perturbing(random.Random(run))
        if observe(tree, "<perturbed>", lambda function: function, _perturb=perturb) != expected:
            return True
    return False


class _Perturber(ast.NodeTransformer):
    def visit_Call(self, node):
        self.generic_visit(node)
        names = (*_SUMS, *_PRODUCTS, *_ROUNDED, *_EXTREMES, "astype", "empty_like", "at")
        if isinstance(node.func, ast.Attribute) and node.func.attr in names:
            return self._wrapped(node, node.func.attr, [node.func, *node.args], node.keywords)
        return node

    def visit_BinOp(self, node):
        self.generic_visit(node)
        if isinstance(node.op, ast.MatMult):
            matmul = ast.Attribute(ast.Name("np", ast.Load()), "matmul", ast.Load())
            return self._wrapped(node, "matmul", [matmul, node.left, node.right], [])
        return node

    def _wrapped(self, node, name, args, keywords):
        call = ast.Call(ast.Name("_perturb", ast.Load()), [ast.Constant(name), *args], keywords)
        return ast.copy_location(call, node)


def _perturbing(rng):
    def perturb(name, function, *args, **keywords):
        if name == "at":
            return _scattered(rng.choice((-1, 1)), function, *args)
        result = function(*args, **keywords)
        owner = getattr(function, "__self__", None)
        operands = (owner, *args) if isinstance(owner, np.ndarray | np.generic) else args
        values, sign = np.asarray(result), rng.choice((-1, 1))
        if name == "empty_like":
            moved = np.full_like(values, rng.randrange(99))
        elif name == "astype":
            if values.dtype.kind not in "iu":
                return result
            moved = values + sign * ~(np.abs(owner) < 2.0**31)
        elif values.dtype.kind != "f":
            return result
        elif name in _EXTREMES:
            terms = np.concatenate([np.ravel(x) for x in (*operands, keywords.get("initial", 1))])
            if len(set(np.signbit(terms[terms == 0]))) < 2:
                return result
            moved = np.where(values == 0, sign * 0.0, values)
        else:
            slack = _slack(name, operands, values)
            moved = np.where(slack == 0, values, values + sign * slack)
        moved = np.asarray(moved, values.dtype)
        return moved if isinstance(result, np.ndarray) else type(result)(moved)

    return perturb


def _scattered(sign, function, target, indices, values):
    """The terms that meet at one element may be added in any order."""
    terms = np.append(target, np.broadcast_to(values, np.shape(indices)))
    function(target, indices, values)
    if function.__self__ is np.add and target.dtype.kind == "f":
        hits = np.zeros(target.shape, int)
        np.add.at(hits, indices, 1)
        if slack := _slack("sum", [terms], target):
            target[hits > 1] += sign * slack


def _slack(name, operands, result):
    precision = np.finfo(result.dtype)
    if name in _ROUNDED:
        return np.nan_to_num(8 * precision.eps * np.abs(result), posinf=0)
    terms = np.asarray(operands[0], float)
    if name in _PRODUCTS:
        terms = np.multiply.outer(terms, np.asarray(operands[1], float))
    terms = np.abs(terms[np.isfinite(terms) & (terms != 0)])
    if terms.sum() > float(precision.max):
        # The terms may overflow in one order and not in another.
        return np.nan
    # Multiples of one power of two add exactly in any order, while their sum fits the mantissa.
    exact = [Fraction(term) for term in terms.tolist()]
    units = [Fraction(term.numerator & -term.numerator, term.denominator) for term in exact]
    if not exact or sum(exact) <= min(units) * 2**precision.nmant:
        return 0.0
    return 2 * precision.eps * terms.sum()
