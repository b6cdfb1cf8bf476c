import pytest

from fusejit.baseline.watcher import watcher


@pytest.fixture(autouse=True)
def _nothing_is_known():
    """A loop is compiled for only so many kinds of input, and the cases of a test share theirs."""
    watcher.cache_clear()
