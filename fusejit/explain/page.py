"""A plan as HTML. The template escapes everything but what Pygments has already escaped."""

from importlib import resources

from fusejit.explain import drawings, wording
from fusejit.explain.listing import listings
from fusejit.explain.report import Report


def render(report: Report, whole_page: bool) -> str:
    """A page that needs no other file, or the same content as a fragment for a notebook."""
    try:
        from jinja2 import Environment, StrictUndefined
        from markupsafe import Markup
        from pygments import highlight
        from pygments.formatters import HtmlFormatter
        from pygments.lexers import PythonLexer
    except ModuleNotFoundError as error:
        error.add_note('A plan needs the extra for HTML: pip install "fusejit[html]"')
        raise
    formatter = HtmlFormatter(nowrap=True)

    def highlighted(source: str) -> Markup:
        return Markup(highlight(source, PythonLexer(stripnl=False), formatter))

    def highlighted_lines(lines: list[str]) -> list[Markup]:
        # Highlighted together, so that a docstring keeps its colour from line to line.
        return highlighted("".join(line + "\n" for line in lines)).split("\n")

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters.update(highlighted=highlighted, highlighted_lines=highlighted_lines)
    template = (resources.files("fusejit.explain") / "page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        report=report,
        whole_page=whole_page,
        wording=wording,
        drawings=drawings,
        listings=listings(report),
        token_styles=Markup("\n".join(formatter.get_token_style_defs(".fusejit"))),
    )
