import pytest


@pytest.fixture
def mock_gpu():
    from tests.runtime.mock_gpu import installed

    with installed() as driver:
        yield driver
