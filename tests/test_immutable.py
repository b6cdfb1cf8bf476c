"""`immutable` gives what a frozen dataclass gives."""

import dataclasses

from fusejit.immutable import immutable


@immutable
class Point:
    x: int
    label: str = dataclasses.field(default="", compare=False)


@immutable
class Pixel(Point):
    colour: int = 0


@immutable(eq=False)
class Node:
    x: int


def test_values_compare_and_hash_by_class_and_fields():
    assert len({Point(1), Point(1, "a"), Point(2), Pixel(1), Pixel(1), Pixel(1, colour=3)}) == 4
    assert Point(1) != Pixel(1) and Point(1) != (1,)
    assert len({Node(1), Node(1)}) == 2


@immutable
class Path(Point):
    steps: list = dataclasses.field(default_factory=list)


@immutable
class Loop(Path):
    turns: int = 1


def test_defaults_and_factories_are_inherited():
    assert vars(Pixel(1, colour=2)) == {"x": 1, "label": "", "colour": 2}
    assert vars(Loop(x=1)) == {"x": 1, "label": "", "steps": [], "turns": 1}
    assert Loop(1).steps is not Loop(1).steps


def test_they_are_dataclasses():
    assert repr(dataclasses.replace(Pixel(1, "a"), x=2)) == "Pixel(x=2, label='a', colour=0)"
    assert Pixel.__match_args__ == ("x", "label", "colour")
