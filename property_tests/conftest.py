import pytest
from hypothesis import Phase, settings

# For mutants, where any failure will do.
settings.register_profile("unshrunk", phases=[Phase.generate], report_multiple_bugs=False)


@pytest.fixture
def shrinks(request):
    return request.config.getoption("--hypothesis-profile") != "unshrunk"
