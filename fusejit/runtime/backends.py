"""The former place of `fusejit.backends`."""

import importlib
import sys

sys.modules[__name__] = importlib.import_module("fusejit.backends")
