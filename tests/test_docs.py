"""The code in the manual runs, and its links lead somewhere."""

import os
import re
import subprocess
import sys

import pytest

from tests.pages import PAGES, README, ROOT, python_script


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if python_script(page)], ids=name_of)
def test_python_blocks_run_in_order(page, tmp_path):
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text(python_script(page), encoding="utf-8")
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    run = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, f"Line numbers are those of {name_of(page)}:\n{run.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_relative_links_exist(page):
    prose = re.sub(r"(`+).*?\1", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_readme_links_to_every_page():
    readme = README.read_text(encoding="utf-8")
    assert [name_of(page) for page in ROOT.glob("docs/*.md") if name_of(page) not in readme] == []


def test_blocks_keep_their_lines_and_skip_other_languages(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "Text\n```python\na = 1\n```\n```py\nno\n```\n- Item\n  ```python\n  b = 2\n  ```\n"
    )
    assert python_script(page).splitlines() == ["", "", "a = 1", *[""] * 6, "b = 2"]
    assert python_script(page, blocks=1).split() == ["a", "=", "1"]
