"""Plans for the CPU, kept in memory and on disk. Each serves all the sizes that pass its guards.

A plan that is found is the very one that planning would make, so no result depends on the caches.
"""

import os
import pickle
from functools import lru_cache
from hashlib import sha256

from fusejit.codegen import machine
from fusejit.forking import compiler_lock
from fusejit.graph.structure import Structure
from fusejit.graph.symbols import with_symbols
from fusejit.ir.guarded import Derivation, Template
from fusejit.ir.program import Program
from fusejit.runtime import cache
from fusejit.runtime.cpu.plan import CpuPlan

# For each structure. The latest are kept.
MOST_TEMPLATES = 32

# The scheduler of strips asks for this too.
_CORES = os.cpu_count()


def plan_for(program: Program, fastmath: bool = False, in_loop: bool = False) -> CpuPlan:
    """The automatic schedule's plan. `in_loop` is as for `compile_plan`."""
    structure = Structure(with_symbols(program))
    digest = sha256(structure.text.encode(errors="surrogatepass")).hexdigest()
    key = f"plan {digest} fastmath={fastmath} cores={_CORES} {machine.machine_key()}"
    with compiler_lock:
        templates = _templates(key)
        for template in templates if os.environ.get("FUSEJIT_IR") != "print" else ():
            if plan := template.result_for(structure.sizes):
                break
        else:
            templates.insert(0, _derive(program, structure, fastmath))
            del templates[MOST_TEMPLATES:]
            cache.store(key, pickle.dumps(templates))
            plan = templates[0].result_for(structure.sizes)
    assert isinstance(plan, CpuPlan)
    return plan._replace(in_loop=in_loop)


@lru_cache(maxsize=256)
def _templates(key: str) -> list[Template]:
    stored = cache.load(key)
    return pickle.loads(stored) if stored else []


def _derive(program: Program, structure: Structure, fastmath: bool) -> Template:
    from fusejit.compile import plan_program, without_collections
    from fusejit.runtime.cpu.compiler import compile_plan

    derivation = Derivation(structure.sizes)
    symbolic = structure.program_with(derivation.inputs)
    planned = plan_program(program, "cpu", fastmath=fastmath, symbolic=symbolic)
    with without_collections():
        return derivation.close(compile_plan(planned.launches))
