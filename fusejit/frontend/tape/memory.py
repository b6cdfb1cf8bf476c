"""How the recorder handles storage. Other kinds of array than NumPy's subclass `Memory`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from fusejit.allocation import LEAST_RECYCLED_BYTES, large_array
from fusejit.frontend.tape.forms import Form
from fusejit.scalars import DTYPES


class Memory:
    """NumPy arrays on the host."""

    # Whether some arrays are not ndarrays but promises of values, which NumPy cannot work on.
    is_lazy = False
    # Whether kernels run on a GPU.
    is_device = False
    # Whether the function has called `compute`, so that what follows from it is not to be lazy.
    was_computed = False
    lazy_type: Any = None

    def holds(self, value: object) -> bool:
        """Whether work on `value` can be recorded."""
        if type(value) is not np.ndarray and type(value) is not np.memmap:
            return False
        dtype = value.dtype
        if dtype.kind == "V":
            return dtype.names is not None and not dtype.hasobject
        return dtype in DTYPES or (not dtype.isnative and dtype.newbyteorder() in DTYPES)

    def form_of(self, array: Any) -> Form:
        return Form(array.shape, array.strides, array.dtype)

    def address(self, array: Any) -> int:
        """The address of the first element."""
        address: int = array.__array_interface__["data"][0]
        return address

    def root(self, array: Any) -> Any:
        """The outermost array that `array` is a view of."""
        owner = array
        while (owner := getattr(owner, "base", None)) is not None:
            if isinstance(owner, np.ndarray):
                array = owner
        return array

    def allocate(self, form: Form) -> Any:
        if form.size * form.dtype.itemsize >= LEAST_RECYCLED_BYTES:
            return large_array(form.shape, form.dtype, form.strides)
        return np.ndarray(form.shape, form.dtype, strides=form.strides)

    def readable(self, array: Any) -> Any:
        """`array`, with its current values, to be read by Python at once."""
        return array

    def writable(self, array: Any) -> Any:
        """`array`, for Python to read and write from now on."""
        return array

    def escaping(self, array: Any) -> Any:
        """The same, for code that is not read, or for a loop that is `handed_over`."""
        return self.writable(array)

    def uncover(self, array: Any) -> None:
        """Code that is not read is about to run. It is not given `array`, but may find it."""
        self.writable(array)

    def uncover_rest(self) -> None:
        """The same, for the arrays that only compiled loops have used."""

    def handed_over(self) -> AbstractContextManager[object]:
        """A context in which arrays go to a compiled loop, which finds their values by itself."""
        return nullcontext()

    def computed(self, array: Any) -> Any:
        """A NumPy array with the values and the form of a lazy one."""
        raise NotImplementedError

    def scalar(self, array: Any) -> Any:
        """What a 0-d array that stands for a scalar leaves the function as."""
        return self.readable(array)[()]

    def is_in_one_piece(self, array: Any, form: Form, offset: int, axes: Sequence[int]) -> bool:
        """Whether a kernel can look anywhere along some axes of a view of `array`."""
        return True

    def counterpart(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Callable[..., Any] | None:
        """A form of a library call that only reads its arrays, wherever their values are."""
        return None

    def output(self, array: Any, is_view: bool, writeable: bool) -> Any:
        """What a replay gives its caller for `array`."""
        if is_view or not writeable:
            array = array.view()
            array.flags.writeable &= writeable
        return array

    def view(self, array: Any, form: Form, offset: int) -> Any:
        """The array of `form` that starts `offset` bytes after the first element of `array`."""
        root = self.root(array)
        if not (form.size and root.flags.forc):
            return Loan(array, self.address(array) + offset, form).array()
        if root is not array:
            offset += self.address(array) - self.address(root)
        return np.ndarray(form.shape, form.dtype, root, offset, form.strides)


class Loan:
    """Some bytes of `base`. It lives as long as any array that NumPy derives from them."""

    def __init__(self, base: Any, address: int, form: Form) -> None:
        self.base, self.form = base, form
        start, stop = form.span
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (stop - start,),
            "data": (address + start, not base.flags.writeable),
        }

    def array(self) -> Any:
        form = self.form
        strides = form.strides if form.size else None
        return np.ndarray(form.shape, form.dtype, np.asarray(self), -form.span[0], strides)


HOST = Memory()
