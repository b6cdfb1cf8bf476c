import pytest

from fusejit.frontend import recorder


@pytest.fixture
def recordings(monkeypatch):
    """A list that gains an entry for each call that is recorded and not replayed."""
    calls, record = [], recorder.record

    def counted(fn, *rest):
        calls.append(fn)
        return record(fn, *rest)

    monkeypatch.setattr(recorder, "record", counted)
    return calls
