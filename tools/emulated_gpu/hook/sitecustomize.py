"""Keeps the PTX of each cubin that numba-cuda links, where the stand-in driver looks for it.

This is the only change to any Python code, and it alters no argument and no result.
"""

import importlib.util
import os
import sys
import zlib


def _keep_ptx(linker_class):
    complete = linker_class.complete

    def completing(self):
        cubin = complete(self)
        sources = [code for code in self._object_codes if code.code_type == "ptx"]
        if len(sources) == len(self._object_codes) == 1:
            image = bytes(cubin.code)
            name = f"{len(image):x}-{zlib.crc32(image):08x}.ptx"
            path = os.path.join(os.environ["EMULATED_GPU_STORE"], name)
            with open(f"{path}.{os.getpid()}", "wb") as file:
                file.write(bytes(sources[0].code))
            os.replace(file.name, path)
        return cubin

    linker_class.complete = completing


class _Finder:
    def find_spec(self, name, path, target=None):
        if name != "numba.cuda.cudadrv.driver":
            return None
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        execute = spec.loader.exec_module

        def executing(module):
            execute(module)
            if hasattr(module, "_Linker"):
                _keep_ptx(module._Linker)

        spec.loader.exec_module = executing
        return spec


sys.meta_path.insert(0, _Finder())
