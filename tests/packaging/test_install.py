"""The package installs into a fresh environment outside the checkout, and works there."""

import os
import subprocess
import sys
import tomllib
import zipfile

import pytest

from tests.pages import README, ROOT, python_script

pytest.importorskip("uv")

PYTHONS = ("3.11", "3.12", "3.13")
IN_EVERY_RUN = {("wheel", "3.11", "lowest-direct"), ("git", "3.13", "highest")}


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*arguments, cwd):
    return run(sys.executable, "-m", "uv", "--no-python-downloads", *arguments, cwd=cwd)


def environment_with(version, folder, *requirements):
    """The interpreter of a new environment in `folder`."""
    if not uv("python", "list", "--only-installed", version, cwd=folder):
        pytest.skip(f"Python {version} is not installed")
    uv("venv", "--python", version, "environment", cwd=folder)
    uv("pip", "install", "--python", "environment", *requirements, cwd=folder)
    return folder / "environment" / "bin" / "python"


def declared_dependencies():
    """Passed to uv by name, since it takes the lowest versions only of what it is asked for."""
    return tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, so that it checks that too."""
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--out-dir", folder, ROOT, cwd=folder)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture
def git():
    if not (ROOT / ".git").exists():
        pytest.skip("this copy is not a git checkout")
    return f"git+{ROOT.as_uri()}"


def test_wheel_holds_the_package_and_nothing_else(wheel):
    shipped = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    sources = [path for path in ROOT.glob("fusejit/**/*") if "__pycache__" not in path.parts]
    assert shipped == {path.relative_to(ROOT).as_posix() for path in sources if path.is_file()}
    assert "fusejit/py.typed" in shipped


@pytest.mark.parametrize(
    ("source", "version", "resolution"),
    [
        pytest.param(*case, marks=[] if case in IN_EVERY_RUN else pytest.mark.slow)
        for case in [
            *((source, version, "highest") for source in ("wheel", "git") for version in PYTHONS),
            ("wheel", "3.11", "lowest-direct"),
        ]
    ],
)
def test_readme_example_runs_without_the_toolkit(source, version, resolution, request, tmp_path):
    package = request.getfixturevalue(source)
    requirements = [f"--resolution={resolution}", package, *declared_dependencies()]
    python = environment_with(version, tmp_path, *requirements)
    assert "nvidia" not in uv("pip", "freeze", "--python", python, cwd=tmp_path)

    proof = "import fusejit; print(fusejit.__file__); assert fusejit.stats().launches"
    (tmp_path / "example.py").write_text(f"{python_script(README, blocks=1)}\n{proof}\n")
    assert str(tmp_path / "environment") in run(python, "example.py", cwd=tmp_path)
    assert "cpu" in run(python, "-m", "fusejit", cwd=tmp_path)


@pytest.mark.parametrize(
    ("platform", "has_cuda"),
    [
        ("aarch64-apple-darwin", False),
        ("x86_64-pc-windows-msvc", True),
        ("aarch64-manylinux_2_28", True),
        ("x86_64-manylinux_2_28", True),
    ],
)
def test_dependencies_resolve_from_wheels(platform, has_cuda, tmp_path):
    options = ["--only-binary=:all:", "--python-version=3.12", f"--python-platform={platform}"]
    pinned = uv("pip", "compile", *options, ROOT / "pyproject.toml", cwd=tmp_path)
    assert "llvmlite==" in pinned
    assert ("numba-cuda==" in pinned) == has_cuda


@pytest.mark.slow
def test_lowest_declared_versions_run_the_workloads_and_compile_for_cuda(tmp_path):
    python = environment_with(
        PYTHONS[0], tmp_path, "--resolution=lowest-direct", *declared_dependencies()
    )
    uv("pip", "install", "--python", python, f"{ROOT}[cuda]", "pytest", cwd=tmp_path)
    tests = ["tests/test_smoke.py", "tests/benchmarks/test_programs.py"]
    assert " passed" in run(python, "-m", "pytest", "-q", *tests, cwd=ROOT)


def test_the_extra_for_older_drivers_has_the_toolkit_of_cuda_12(tmp_path):
    options = ["--only-binary=:all:", "--python-platform=x86_64-manylinux_2_28", "--extra=cuda12"]
    pinned = uv("pip", "compile", *options, ROOT / "pyproject.toml", cwd=tmp_path)
    assert "nvidia-cuda-nvrtc-cu12==" in pinned
