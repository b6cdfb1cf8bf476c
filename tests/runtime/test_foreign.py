"""A warm call on device arrays builds and unpacks its tuples by position, for speed."""

import numpy as np

from fusejit.runtime.cuda.elements import Elements, strided
from fusejit.runtime.cuda.foreign import Foreign, describe


class Described:
    """Nothing reads its memory."""

    @property
    def __cuda_array_interface__(self):
        layout = {"shape": (3, 5), "strides": (-40, 4), "typestr": "<f4"}
        return {**layout, "data": (4096, True), "stream": 7, "version": 3}


def test_the_order_of_fields_is_the_one_that_warm_calls_assume():
    """Change `Elements.at`, `foreign._described` and `driver/gpu_memory.py` with it."""
    assert Elements._fields == ("address", "shape", "strides", "itemsize", "low", "high")
    assert Foreign._fields[:5] == ("array", "library", "elements", "dtype", "is_writeable")
    assert Foreign._fields[5:] == ("stream", "keep", "loan", "original")


def test_moved_elements_change_only_their_address():
    elements = strided(4096, (3, 5), (-40, 4), 4)
    assert elements.at(64) == elements._replace(address=64)


def test_a_description_has_each_value_under_its_name():
    assert describe(array := Described()) == Foreign(
        array=array,
        library="",
        elements=Elements(4096, shape=(3, 5), strides=(-40, 4), itemsize=4, low=-80, high=20),
        dtype=np.dtype(np.float32),
        is_writeable=False,
        stream=7,
        keep=None,
    )
