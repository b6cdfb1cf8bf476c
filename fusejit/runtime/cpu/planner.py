"""Plans for the CPU, kept in memory and on disk. Each serves all the sizes that pass its guards.

A plan that is found is the very one that planning would make, so no result depends on the caches.
"""

from __future__ import annotations

import os
import pickle
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from hashlib import sha256
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from fusejit import processor
from fusejit.codegen import machine
from fusejit.collector import without_collections
from fusejit.forking import compiler_lock
from fusejit.graph.structure import Structure, unpack
from fusejit.graph.symbols import with_symbols
from fusejit.ir.guarded import Derivation, Template
from fusejit.ir.program import Program
from fusejit.runtime import cache
from fusejit.runtime.cpu.plan import CpuPlan

if TYPE_CHECKING:
    from fusejit.runtime.cpu.background import Task
    from fusejit.runtime.cpu.compiler import Drafter

# For each structure. The latest are kept.
MOST_TEMPLATES = 32
# The time that a plan takes is measured by its structure's text, plus a fixed part. A process is
# started for each amount of text that takes twice as long to plan as a process takes to start.
_TEXT_PER_PLAN, _TEXT_PER_PROCESS = 2_000, 30_000

# What planning asks about the computer.
_COMPUTER = os.cpu_count(), processor.cached_bytes(), processor.has_fast_streaming_stores()


def plan_for(program: Program, fastmath: bool = False) -> CpuPlan:
    """The automatic schedule's plan."""
    return Order([program], fastmath).wait()[0]


def cached_plan(key: str, sizes: Sequence[int]) -> CpuPlan | None:
    """For an `Item`'s key, and the sizes of its structure."""
    if os.environ.get("FUSEJIT_IR") == "print":
        return None
    # A copy, since another thread may be adding a template.
    return _fitting(_templates(key)[:], sizes)


class Order:
    """A request for the plans of some programs. Creating it only looks in the caches.

    `start` has the missing ones made in the background, and `wait` gives them all.
    """

    def __init__(self, programs: Sequence[Program], fastmath: bool, in_loop: bool = False) -> None:
        self._fastmath, self._in_loop = fastmath, in_loop
        self.items = [Item.of(program, fastmath) for program in programs]
        self._plans = [item.find() for item in self.items]
        # By key: programs that differ only in their sizes go together, since one plan may do.
        self._tasks: dict[str, Task] | None = None

    @property
    def is_cached(self) -> bool:
        return None not in self._plans

    def start(self) -> bool:
        """Returns whether the work is in hand. If not, `wait` will do all of it."""
        self._submit(1)
        return self.is_cached or any(t.is_pending or t.reply for t in (self._tasks or {}).values())

    def is_ready(self) -> bool:
        """Whether other processes have done all that they will. It costs about a microsecond."""
        if self._tasks is None:
            return self.is_cached
        return not any(task.is_pending for task in self._tasks.values())

    def is_delivered(self) -> bool:
        """Whether `wait` has nothing to do but collect."""
        return all(task.reply for task in self._tasks.values()) if self._tasks else self.is_cached

    def wait(self) -> list[CpuPlan]:
        """This process takes its share of what is left, and whatever another has failed at."""
        self._submit(0)
        tasks, missing = self._tasks or {}, self._missing()
        # Each task is withdrawn only when its turn comes, so that other processes get their share.
        own = (key for key in missing if key not in tasks or tasks[key].withdraw())
        made = _make((item for key in own for item in missing[key]), self._fastmath)
        for key, task in tasks.items():
            for template in task.result() or ():
                _keep(key, template)
        self._tasks = {}
        pairs = zip(self.items, self._plans, strict=True)
        plans = [plan or made.get(id(item)) or item.plan(self._fastmath) for item, plan in pairs]
        self._plans = [*plans]
        return [plan._replace(in_loop=self._in_loop) for plan in plans]

    def _missing(self) -> dict[str, list[Item]]:
        """The longest first, so that no process is left with a long one at the end."""
        items = [item for item, plan in zip(self.items, self._plans, strict=True) if not plan]
        missing: dict[str, list[Item]] = {}
        for item in sorted(items, key=lambda item: -len(item.structure.text)):
            missing.setdefault(item.key, []).append(item)
        return missing

    def _submit(self, least_processes: int) -> None:
        missing = self._missing()
        length = sum(len(items[0].structure.text) + _TEXT_PER_PLAN for items in missing.values())
        processes = max(least_processes, min(len(missing) - 1, length // _TEXT_PER_PROCESS))
        if self._tasks is not None or not missing or not processes:
            return
        from fusejit.runtime.cpu import background

        self._tasks = {}
        for key, items in missing.items() if background.spare_cores() else ():
            packed = [item.structure.packed() for item in items]
            self._tasks[key] = background.Task(_templates_for, key, packed, self._fastmath)
        background.submit(list(self._tasks.values()), processes)


class Item(NamedTuple):
    """One program of an `Order`. Programs that differ only in their sizes have one `key`."""

    program: Program
    structure: Structure
    key: str

    @staticmethod
    def of(program: Program, fastmath: bool) -> Item:
        structure = Structure(with_symbols(program))
        digest = sha256(structure.text.encode(errors="surrogatepass")).hexdigest()
        key = f"plan {digest} fastmath={fastmath} {_COMPUTER} {machine.machine_key()}"
        return Item(program, structure, key)

    def find(self) -> CpuPlan | None:
        return cached_plan(self.key, self.structure.sizes)

    def plan(self, fastmath: bool) -> CpuPlan:
        return self.find() or _make([self], fastmath)[id(self)]


def _make(items: Iterable[Item], fastmath: bool) -> dict[int, CpuPlan]:
    """The plan of each item, by its `id`. The kernels of one compile while the next is planned."""
    items = iter(items)
    if (first := next(items, None)) is None:
        return {}
    plans: dict[int, Any] = {}
    drafts: list[tuple[str, Template]] = []
    with compiler_lock, without_collections():
        from fusejit.runtime.cpu.code_queue import code_queue
        from fusejit.runtime.cpu.compiler import Drafter, with_code
        from fusejit.runtime.cpu.native import assembly_of, modules_for

        with code_queue() as queue:
            drafter, drafted = Drafter(queue), {}
            for item in chain([first], items):
                if plan := item.find():
                    plans[id(item)] = plan
                    continue
                sizes = item.structure.sizes
                if not (draft := _fitting((t for key, t in drafts if key == item.key), sizes)):
                    template = _derive(item.program, item.structure, fastmath, drafter)
                    drafts.append((item.key, template))
                    draft = template.result_for(sizes)
                drafted[id(item)] = draft
            # On an empty cache, these fill the wait for the last kernel.
            for name in modules_for(drafted.values()):
                queue.add(name, partial(assembly_of, name), machine.Effort.AS_WRITTEN)
        for key, template in drafts:
            _keep(key, template._replace(result=with_code(template.result, queue)))
    return plans | {number: with_code(draft, queue) for number, draft in drafted.items()}


def _fitting(templates: Iterable[Template], sizes: Sequence[int]) -> CpuPlan | None:
    return next(filter(None, (template.result_for(sizes) for template in templates)), None)


def _templates_for(key: str, packed: Sequence[bytes], fastmath: bool) -> list[Template]:
    """In a compiler process: templates that between them serve some programs of one key."""
    items = [Item(program, Structure(program), key) for program in map(unpack, packed)]
    serving: list[Template] = []
    for item in items:
        item.plan(fastmath)
        found = next(t for t in (*serving, *_templates(key)) if t.result_for(item.structure.sizes))
        serving += [] if found in serving else [found]
    return serving


def _keep(key: str, template: Template) -> None:
    with compiler_lock:
        templates = _templates(key)
        if template not in templates:
            templates.insert(0, template)
            del templates[MOST_TEMPLATES:]
            cache.store(key, pickle.dumps(templates))


@lru_cache(maxsize=256)
def _templates(key: str) -> list[Template]:
    stored = cache.load(key)
    return pickle.loads(stored) if stored else []


def _derive(program: Program, structure: Structure, fastmath: bool, drafter: Drafter) -> Template:
    from fusejit.compile import plan_program

    derivation = Derivation(structure.sizes)
    symbolic = structure.program_with(derivation.inputs)
    planned = plan_program(
        program, "cpu", fastmath=fastmath, symbolic=symbolic, on_kernel=drafter.start_on
    )
    return derivation.close(drafter.draft(planned.launches))
