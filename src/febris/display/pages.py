"""The look that every page and report shares. Pages are self-contained and escape all text."""

import io
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from febris.io.outputs import FileFormat, opens_with

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CHART_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8795a0",
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.08,
    "legend.frameon": False,
    "text.parse_math": False,  # Labels come from a site's own files.
}


def page_file(kind: str, title: str, *, is_private: bool = True) -> FileFormat:
    """A kind of page, told by words that its title always holds."""
    is_own = opens_with(title, " · febris</title>")
    return FileFormat(kind, (".html", ".htm"), is_own, is_private)


@cache
def _environment() -> Environment:
    folders = sorted(Path(__file__).parent.parent.glob("**/templates"))
    return Environment(
        loader=FileSystemLoader(folders),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(template: str, **context: Any) -> str:
    """Fill a template from any `templates` folder of the package."""
    return _environment().get_template(template).render(**context)


def chart_style() -> AbstractContextManager[None]:
    """Draw and save a figure inside this block."""
    import matplotlib

    return matplotlib.rc_context(_CHART_STYLE)


def template_macros(template: str, **context: Any) -> Any:
    """A template's macros, as functions that give markup."""
    return _environment().get_template(template).make_module(context)


def inline_svg(figure: "Figure", description: str) -> Markup:
    """A Matplotlib figure as an image with a text alternative."""
    import matplotlib

    drawing = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": description}):
        blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(drawing, format="svg", bbox_inches="tight", metadata=blank)
    svg = Markup("<svg" + drawing.getvalue().split("<svg", 1)[1])
    return Markup('<div class="plot" role="img" aria-label="{}">{}</div>').format(description, svg)
