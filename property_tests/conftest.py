import pytest
from hypothesis import Phase, settings

from property_tests.profiles import fewer_collections

# For mutants, where any failure will do.
settings.register_profile("unshrunk", phases=[Phase.generate], report_multiple_bugs=False)


@pytest.fixture(autouse=True, scope="module")
def _collect_seldom():
    with fewer_collections():
        yield
