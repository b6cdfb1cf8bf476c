"""Histograms: reductions in which each term belongs to the one element that an index names."""

from fusejit.ir.expr import Expr, Select, select
from fusejit.ir.index import Index, Lookup, Var


def in_bin(position: Index, home: Index, term: Expr, identity: Expr) -> Expr:
    """What the element at `position` gets of a term whose bin is the lookup `home`."""
    return select([position - home, home - position], term, identity)


def binned_term(value: Expr, position: Var) -> tuple[Index, Expr] | None:
    """The bin and the term, if `in_bin` made `value`."""
    if not isinstance(value, Select) or len(value.conditions) != 2:
        return None
    home = position.index - value.conditions[0]
    is_lookup = isinstance(home.atom, Lookup) and position not in home.variables
    return (home, value.then) if is_lookup and value.conditions[1] is home - position else None
