"""Whatever happens to the cache, a call ends in the right answer."""

import errno
import gc
import os
import signal
import stat
import time
import weakref

import llvmlite
import pytest

from fusejit.allocation import large_array
from fusejit.backends import prepare
from fusejit.codegen import machine
from fusejit.runtime import cache, compiled, installation
from fusejit.runtime.counters import stats
from fusejit.runtime.cpu.pool import shared_pool
from tests.runtime.workers import add, adding, outcome, start


@pytest.fixture
def folder(tmp_path, monkeypatch):
    # The pool's and the recycler's own code is not to be counted.
    shared_pool()
    large_array(1 << 20, "u1")
    monkeypatch.setenv("FUSEJIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(compiled, "_in_memory", {})
    return tmp_path / "cache"


def path_of(key):
    return cache._path(cache.installation() + key)


def compiles_after_a_restart():
    compiled._in_memory.clear()
    before = stats().compiles
    assert add(3) == [3]
    return stats().compiles - before


def test_other_sizes_share_a_kernel_and_other_sources_do_not(folder):
    before = stats().compiles
    assert [add(1, 5), add(1, 900, 2), add(2, 5)] == [[1], [2], [2]]
    assert stats().compiles - before == 2
    assert cache.usage()[0] == 2


def test_processes_fill_one_cold_cache_and_the_next_compiles_nothing(folder):
    processes = [start("report()") for _ in range(3)]
    outcomes = [outcome(process) for process in processes]
    assert [(found["sums"], found["numba"]) for found in outcomes] == [([5], False)] * 3
    assert outcome(start("report()")) == {"sums": [5], "compiles": 0, "numba": False}


def test_a_process_is_killed_while_it_writes(folder):
    dying = start(
        "os.replace = lambda draft, _: (os.truncate(draft, 99), os.kill(os.getpid(), 9))\nadd()"
    )
    dying.communicate()
    assert dying.returncode == -signal.SIGKILL
    assert cache.usage() == (1, 99)
    assert outcome(start("report()"))["sums"] == [5]
    cache.clear()
    assert not list(folder.iterdir())


DAMAGE = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "one bit": lambda data: data[:200] + bytes([data[200] ^ 1]) + data[201:],
    "noise": lambda data: data[::-1],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_replaced(folder, damage):
    compiles_after_a_restart()
    (entry,) = folder.iterdir()
    entry.write_bytes(DAMAGE[damage](entry.read_bytes()))
    assert [compiles_after_a_restart(), compiles_after_a_restart()] == [1, 0]


def test_an_entry_under_another_name_is_ignored(folder):
    cache.store("one", b"1")
    path_of("one").rename(path_of("two"))
    assert cache.load("two") is None


def test_a_folder_that_cannot_be_made(folder):
    folder.write_text("a file")
    assert [compiles_after_a_restart(), compiles_after_a_restart()] == [1, 1]
    assert cache.usage() == (0, 0)
    cache.clear()


def refusing(code):
    def refuse(*arguments, **options):
        raise OSError(code, os.strerror(code))

    return refuse


def test_a_read_only_folder_is_still_read(folder, monkeypatch):
    compiles_after_a_restart()
    # Permissions would not stop root, as whom tests often run.
    for function in ("open", "utime", "unlink"):
        monkeypatch.setattr(os, function, refusing(errno.EROFS))
    assert compiles_after_a_restart() == 0
    assert add(4) == [4]
    assert cache.usage()[0] == 1


def test_a_full_disk_leaves_nothing_behind(folder):
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))\nreport()"
    assert outcome(start(limit, PYTHONDONTWRITEBYTECODE=1))["sums"] == [5]
    assert not list(folder.iterdir())


def test_an_upgrade_compiles_again(folder, monkeypatch):
    assert [compiles_after_a_restart(), compiles_after_a_restart()] == [1, 0]
    monkeypatch.setattr(cache, "installation", lambda: "another fusejit")
    assert compiles_after_a_restart() == 1
    monkeypatch.setattr(llvmlite, "__version__", "another")
    monkeypatch.setattr(machine, "machine_key", machine.machine_key.__wrapped__)
    assert compiles_after_a_restart() == 1


def test_every_edit_of_the_source_is_seen(folder, tmp_path, monkeypatch):
    source = tmp_path / "package" / "part" / "module.py"
    source.parent.mkdir(parents=True)
    monkeypatch.setattr(installation, "_PACKAGE", str(tmp_path / "package"))
    monkeypatch.setattr(installation, "_TICK", 0)
    monkeypatch.setattr(cache, "installation", cache.installation.__wrapped__)

    monkeypatch.setattr(cache, "_was_edited", cache._was_edited.__wrapped__)

    def install(text):
        before = source.stat().st_ctime_ns if source.exists() else 0
        while not source.exists() or source.stat().st_ctime_ns == before:
            source.write_text(text)
            os.utime(source, (1, 1))

    def restart():
        monkeypatch.setattr(installation, "IMPORTED_AT", time.time_ns())

    install("a = 1")
    restart()
    cache.store("key", b"first")
    assert cache.load("key") == b"first"
    install("a = 2")
    monkeypatch.setattr(installation, "IMPORTED_AT", source.stat().st_ctime_ns - 1)
    cache.store("key", b"from a process that runs the old code")
    restart()
    assert cache.load("key") is None
    install("a = 1")
    restart()
    assert cache.load("key") == b"first"


def test_another_processor_compiles_again(folder):
    assert add(5) == [5]
    found = outcome(start("report()", NUMBA_CPU_NAME="generic"))
    assert (found["sums"], found["compiles"]) == ([5], 1)


def test_the_cache_is_private(folder):
    compiles_after_a_restart()
    (entry,) = folder.iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, entry)] == [0o700, 0o600]
    entry.chmod(0o666)
    assert compiles_after_a_restart() == 1


def test_another_users_entry_is_not_run(folder, monkeypatch):
    compiles_after_a_restart()
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert compiles_after_a_restart() == 1


def test_the_disk_is_bounded_and_keeps_what_is_used(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 20_000)
    cache.store("favourite", b"kept")
    for number in range(200):
        cache.store(str(number), bytes(500))
        os.utime(path_of(str(number)), (number, number))
        assert cache.load("favourite") == b"kept"
        assert cache.usage()[1] <= 20_000
    assert cache.load("0") is None
    assert cache.load("199") == bytes(500)


def test_clearing_spares_other_files(folder):
    cache.store("key", b"data")
    (folder / "notes.txt").write_text("mine")
    cache.clear()
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


def test_memory_is_bounded_and_code_lives_as_long_as_its_user(folder, monkeypatch):
    monkeypatch.setattr(compiled, "MOST_IN_MEMORY", 2)
    executable = prepare(adding(10), "cpu")
    code = weakref.ref(machine.load(executable.plan.jobs[0].code))
    assert [add(11), add(12)] == [[11], [12]]
    assert len(compiled._in_memory) == 2
    machine.load.cache_clear()
    assert code() is not None
    del executable
    gc.collect()
    assert code() is None
