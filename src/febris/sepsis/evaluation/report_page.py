"""The report, made from the metrics alone, so that it can hold nothing more than they do."""

from collections.abc import Callable
from typing import Any

from markupsafe import Markup
from matplotlib.figure import Figure

from febris.display.pages import chart_style, inline_svg, render
from febris.sepsis.evaluation import report_figures as plots
from febris.sepsis.evaluation.accuracy import METHODS
from febris.sepsis.evaluation.bootstrap import Json
from febris.sepsis.evaluation.formats import change, share, significant


def report(metrics: Json) -> str:
    def figure(draw: Callable[..., Figure], description: str, *arguments: Any) -> Markup:
        drawing = draw(*arguments)
        if metrics["simulated"]:
            # In the figure itself, so that it survives being copied to a slide.
            drawing.text(0, 1, "SIMULATED", color="#a3202a", weight="bold", size=8, va="bottom")
        return inline_svg(drawing, description)

    with chart_style():
        return render(
            "evaluation.html",
            **metrics,
            scored=[one for one in (metrics["outcomes"] or {}).values() if one["pooled"]],
            methods=METHODS,
            plots=plots,
            figure=figure,
            number=significant,
            percent=share,
            change=change,
        )
