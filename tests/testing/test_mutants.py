import pytest

from property_tests.mutants.faults import MUTANTS
from property_tests.mutants.mutant import Mutant


@pytest.mark.parametrize("mutant", MUTANTS, ids=lambda mutant: mutant.name)
def test_each_mutant_still_applies(mutant):
    code = compile(mutant.source(), mutant.file, "exec")
    assert code.co_names


def test_a_stale_mutant_says_where_to_mend_it():
    with pytest.raises(LookupError, match=r"finds it 0 times\. Update it in"):
        Mutant("stale", "lower/boxes.py", "no_such_name + 1", "0").source()
