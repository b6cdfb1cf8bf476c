"""The scalar operations that kernels can use. Internal.

`table` defines each operation once. Importing this package loads neither Numba nor llvmlite; the
compiled forms are in `fusejit.scalars.llvm`.
"""

from fusejit.scalars.dtypes import DTYPES, storage_dtype, type_name
from fusejit.scalars.spelling import RESERVED_NAMES, literal, operator_as_call, python_forms, spell
from fusejit.scalars.table import cost, ops_of, result_dtype, supports

__all__ = [
    "DTYPES",
    "RESERVED_NAMES",
    "cost",
    "literal",
    "operator_as_call",
    "ops_of",
    "python_forms",
    "result_dtype",
    "spell",
    "storage_dtype",
    "supports",
    "type_name",
]
