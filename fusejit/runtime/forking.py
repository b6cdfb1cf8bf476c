"""The former place of `fusejit.forking`."""

import importlib
import sys

sys.modules[__name__] = importlib.import_module("fusejit.forking")
