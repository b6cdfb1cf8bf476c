"""Places in the user's code from which NumPy is called, and the names that values have there."""

from __future__ import annotations

from types import CodeType, FrameType

from fusejit.frontend.code.bytecode import Path, listing_of, locate
from fusejit.frontend.code.packages import is_installed, package_of
from fusejit.ir.line import Line

_HOOKS = "fusejit.frontend.python"
_MAX_SITES = 50_000


class Site:
    """One instruction. `package` is None in the user's own files."""

    def __init__(self, frame: FrameType) -> None:
        self.running = frame.f_code
        code, self.step = locate(frame)
        self.code = code
        installed = is_installed(code.co_filename)
        self.package = package_of(frame.f_globals.get("__name__")) if installed else None
        self.listing = listing_of(code)
        # Each instruction has a `Line` of its own, whose identity shows where a loop comes round.
        self.line = self.listing.lines.setdefault(self.step, Line(code.co_filename, frame.f_lineno))
        self.literals = frozenset(self.listing.literals.get(self.step, ()))
        self.destinations: dict[Path, tuple[str, Path | None]] = {}
        self.name, returned = self.destination(())
        self.is_returned = returned is not None

    def destination(self, path: Path) -> tuple[str, Path | None]:
        if path not in self.destinations:
            self.destinations[path] = self.listing.destination(self.step, path)
        return self.destinations[path]


# Keyed by identity, since hashing a code object is slow. Each site keeps its code alive.
_sites: dict[tuple[int, int], Site] = {}


def users_frame(frame: FrameType) -> FrameType:
    """The nearest frame that is not a hook's."""
    while frame.f_globals.get("__package__") == _HOOKS and frame.f_back:
        if frame.f_code.co_name == "record":
            break
        frame = frame.f_back
    return frame


def site_of(frame: FrameType) -> Site:
    key = (id(frame.f_code), frame.f_lasti)
    found = _sites.get(key)
    if found is None:
        if len(_sites) > _MAX_SITES:
            _sites.clear()
        found = _sites[key] = Site(frame)
    return found


def variable_name(frame: FrameType, path: Path, entry: CodeType | None) -> str:
    """The variable that part `path` of the result being computed for `frame` will be bound to.

    A caller's name for what a helper returns wins over the helper's. A helper's other variables
    make way for those of `entry`, the fused function.
    """
    name, owner = "", site_of(frame).code
    caller: FrameType | None = frame
    returned: Path | None = path
    while caller and returned is not None and site_of(caller).package not in ("numpy", "fusejit"):
        found, returned = site_of(caller).destination(returned)
        if found:
            name, owner = found, site_of(caller).code
        caller = caller.f_back and users_frame(caller.f_back)
    if entry and owner is not entry and name in entry.co_varnames + entry.co_cellvars:
        return f"{owner.co_name.strip('<>')}_{name}"
    return name


def item_name(name: str, key: object) -> str:
    """What to call the item under `key` in a container that is called `name`."""
    if type(key) is str and key.isidentifier():
        return key
    return f"{name}_{key}" if name and type(key) is int and key >= 0 else name
