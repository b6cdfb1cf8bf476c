"""`FUSEJIT_PROFILE` puts a real run's time on the user's lines, and says what to change."""

import os
import re
import subprocess
import sys

import pytest

SCRIPT = """\
import sys, time
import numpy as np
import fusejit

@fusejit.fuse
def spectrum(a):
    b = (a * a + 1.0) * (a - 2.0) + np.sqrt(a)
    return np.sort(b)

@fusejit.fuse
def tiny(a):
    return a * 2.0 + 1.0

@fusejit.fuse(backend="cpu")
def clocked(a):
    time.time()
    return (a * a + 1.0) * (a - 2.0) + np.sqrt(a)

a = np.random.default_rng(0).random(400_000)
for _ in range(30):
    assert np.array_equal(spectrum(a), spectrum.__wrapped__(a))
for _ in range(600):
    clocked(a)
for _ in range(20_000):
    tiny(a[:3])
print(sorted(name for name in sys.modules if "profil" in name and "fusejit" in name))
"""


def run(folder, script, setting):
    (folder / "user.py").write_text(script)
    environment = {**os.environ, "FUSEJIT_BACKEND": "cpu", "FUSEJIT_PROFILE": setting}
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    command = [sys.executable, "user.py"]
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=True
    )


def sections(text):
    return {part.split()[0]: part for part in text.split("fusejit profile of ")[1:]}


def columns(section, line):
    """The headings of the columns in which a line has some time."""
    (row,) = re.findall(rf"(?m)^(.{{44}})  user\.py:{line} ", section)
    headings = ("kernels", "library", "python", "compiling")
    return {name for at, name in enumerate(headings) if row[11 * at :][:11].strip() != "-"}


def words(section):
    return " ".join(section.split())


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profile")
    assert run(folder, SCRIPT, "a profile.txt").stderr == ""
    return sections((folder / "a profile.txt").read_text())


def test_time_goes_to_the_line_that_caused_it(profile):
    assert profile["spectrum"].startswith("spectrum (user.py:5): 30 calls, ")
    assert "kernels" in columns(profile["spectrum"], 7)
    assert {"library"} == columns(profile["spectrum"], 8) - {"python", "compiling"}
    assert "return np.sort(b)" in profile["spectrum"]


def test_each_function_is_told_what_to_change(profile):
    assert "outside kernels (numpy.sort: there is no kernel for it)" in words(profile["spectrum"])
    assert "600 of 600 calls were recorded" in words(profile["clocked"])
    assert "because it calls time" in words(profile["clocked"])
    assert "Put @fuse on" in words(profile["tiny"])
    assert all(1 <= len(re.findall(r"(?m)^  \d\. ", part)) <= 3 for part in profile.values())


SMALL = SCRIPT[: SCRIPT.index("a = np.random")] + "tiny(np.ones(3))\n" + SCRIPT.splitlines()[-1]


@pytest.mark.parametrize("setting", ["1", "no such folder/profile.txt"])
def test_the_profile_goes_to_standard_error(tmp_path, setting):
    done = run(tmp_path, SMALL, setting)
    assert list(sections(done.stderr)) == ["tiny"]
    assert ("cannot be written" in done.stderr) == (setting != "1")


def test_without_the_variable_nothing_is_loaded_or_written(tmp_path):
    done = run(tmp_path, SMALL, "")
    assert (done.stdout, done.stderr) == ("['fusejit.profiling']\n", "")


LOOP = """\
import numpy as np
import fusejit

@fusejit.fuse
def main(u):
    for step in range(60_000):
        u[1:-1] += 0.25 * (u[:-2] - 2 * u[1:-1] + u[2:])
        if step % 10 == 0:
            u += 1e-9 * np.sort(u)

main(np.linspace(0, 1, 2000))
"""


def test_a_compiled_loop_has_its_time_on_its_own_lines(tmp_path):
    (section,) = sections(run(tmp_path, LOOP, "1").stderr).values()
    assert "user.py:6: compiled to native code" in section
    assert "compiling" in columns(section, 6)
    assert "kernels" in columns(section, 7)
    assert "library" in columns(section, 9)
