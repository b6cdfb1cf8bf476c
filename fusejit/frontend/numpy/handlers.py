"""Importing this registers every handler, and gives recording arrays their methods."""

from fusejit.frontend.numpy import functions, protocols  # noqa: F401

protocols.install()
