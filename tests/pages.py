"""The manual's pages, and the Python in them."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])

_PYTHON_BLOCK = re.compile(r"^ *```python\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def python_script(page: Path, blocks: int | None = None) -> str:
    """A page's first `blocks` Python blocks, each on the same lines as in the page."""
    text, script = page.read_text(encoding="utf-8"), ""
    for block in list(_PYTHON_BLOCK.finditer(text))[:blocks]:
        script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n"))
        script += textwrap.dedent(block[1])
    return script
