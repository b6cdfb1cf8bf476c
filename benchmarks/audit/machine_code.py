"""What the assembler and disassembler say of a kernel on sm_90."""

import math
import re
import subprocess
import tempfile
from dataclasses import dataclass
from importlib import metadata

from fusejit.runtime.cuda.assemble import compile_ptx, resources

SM_90 = (9, 0)
# What one multiprocessor of an H100 holds.
REGISTERS, SHARED_BYTES, WARPS, BLOCKS = 65_536, 228 * 1024, 64, 32


@dataclass(frozen=True)
class MachineCode:
    registers: int
    spill_bytes: int
    stack_bytes: int
    occupancy: float
    instructions: int
    uses_float64: bool
    loads_128_bits: bool


def inspect(kernel) -> MachineCode:
    used = resources(kernel, SM_90)
    opcodes = re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@!?\w+\s+)?([A-Z][\w.]*)", _sass(used.cubin))
    return MachineCode(
        used.registers,
        used.spill_bytes,
        used.stack_bytes,
        _occupancy(kernel, used.registers),
        sum(opcode != "NOP" for opcode in opcodes),
        bool(re.search(r"\.f64\b", compile_ptx(kernel, SM_90))),
        any(re.match(r"LDG.*\.128", opcode) for opcode in opcodes),
    )


def _sass(cubin: bytes) -> str:
    (tool,) = (f for f in metadata.files("nvidia-cuda-nvdisasm") if f.stem == "nvdisasm")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        return subprocess.check_output([tool.locate(), "-c", file.name], text=True)


def _occupancy(kernel, registers: int) -> float:
    warps = math.ceil(math.prod(kernel.block) / 32)
    # Registers go to a warp 256 at a time, and the driver keeps 1 KB of each block's memory.
    by_registers = REGISTERS // (math.ceil(registers / 8) * 256) // warps
    by_memory = SHARED_BYTES // (kernel.shared_bytes + 1024)
    return min(by_registers, by_memory, WARPS // warps, BLOCKS) * warps / WARPS
