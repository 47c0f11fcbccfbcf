"""Advice, its replay, and what an edit to the rules changes, as the terminal shows them."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from febris.display.console import plain_table, stdout_console
from febris.display.prose import capital, excerpt, in_sentence
from febris.sepsis.advice import Action, Advice, Alert, Appraisal, Urgency
from febris.sepsis.advice.answer import SCOPE
from febris.sepsis.advice.forecasts import score_name
from febris.sepsis.unit.comparison import Difference
from febris.sepsis.unit.reviews import GAIN_CAVEAT, Review

_MARKS = {
    Urgency.CRITICAL: ("URGENT", "bold red"),
    Urgency.WARNING: ("warning", "yellow"),
    Urgency.INFO: ("note", "dim"),
}
_MOST_REASONS = 2
_TIME = "%Y-%m-%d %H:%M"


def _heading(console: Console, advice: Advice, title: str) -> None:
    console.rule(Text(f"Patient {excerpt(advice.subject_id)} {title}", "bold"), align="left")
    if advice.simulation_notice:
        console.print(advice.simulation_notice, style="bold reverse yellow")


def print_advice(advice: Advice) -> None:
    console = stdout_console()
    _heading(console, advice, f"at {advice.at:{_TIME}}")
    console.print(f"\n{advice.headline}", style="bold")
    console.print(advice.summary)
    if advice.is_reviewable:
        console.print(f"Review at {advice.next_review:{_TIME}}, or sooner on a new result.")
    alerts = Table.grid(padding=(0, 2))
    alerts.add_column(no_wrap=True)
    alerts.add_column(overflow="fold")
    for alert in (alert for alert in advice.alerts if alert.message != advice.summary):
        alerts.add_row(
            Text(*_MARKS[alert.urgency]), Text.assemble((f"{alert.title}. ", "bold"), alert.message)
        )
    if alerts.row_count:
        console.print("", alerts)
    doses = Table.grid(padding=(0, 2))
    for dose in advice.doses:
        label, source = advice.situation.formulary.label(dose.drug), f" [{dose.source}]"
        text = Text.assemble(dose.text, (source if dose.source else "", "dim"))
        doses.add_row(Text(label, "bold"), text)
    if advice.dose_notes:
        console.print("", doses, *advice.dose_notes, sep="\n")
    footer = [*(f"Avoid {in_sentence(told)}" for told in advice.to_avoid), *advice.notes]
    if shown := advice.shortlist:
        console.print(_regimens(advice, shown))
        footer.append(f"Cover is the chance of covering every bacterium. {advice.cover_basis}")
    else:
        console.print()
    if any(regimen.score is not None for regimen in shown):
        tie = " Scores marked ~ cannot be told apart." if advice.tied else ""
        footer.append(f"Score is the {score_name(advice.situation)}.{tie}")
        footer += filter(None, [advice.risks_legend])
    console.print(*footer, f"{advice.trained_on} {SCOPE}\n", sep="\n", style="dim")


def _regimens(advice: Advice, shown: Sequence[Appraisal]) -> Table:
    has_scores = any(regimen.score is not None for regimen in shown)
    forecasts = [">Score", *(f">{capital(name.split('_')[0])}" for name in advice.tested_risks)]
    table = plain_table("Regimen", "Status", "Cover", *(forecasts if has_scores else []), "Why")
    for regimen in shown:
        cells = [regimen.name.replace(" + ", "\n+ "), _status(advice, regimen)]
        cells.append(advice.cover_in_words(regimen))
        if has_scores:
            mark = "~" if regimen.drugs in advice.tied else ""
            cells.append("" if regimen.score is None else f"{mark}{regimen.score:.1f}")
            cells += (advice.risk_in_words(regimen, injury) for injury in advice.tested_risks)
        why = [f"{reason.message} [{reason.rule}]" for reason in regimen.reasons]
        why = why or [f"Caution: {reason.message}" for reason in regimen.cautions[:1]]
        is_advised = regimen.drugs == advice.recommended
        table.add_row(*cells, "\n".join(why[:_MOST_REASONS]), style="bold" if is_advised else None)
    return table


def _status(advice: Advice, regimen: Appraisal) -> str:
    status = "allowed" if regimen.is_allowed else "excluded"
    if regimen.drugs == advice.recommended:
        return "running" if advice.action is Action.REVIEW else "recommended"
    return f"running, {status}" if regimen.drugs == advice.running else status


def print_explanation(advice: Advice) -> None:
    """A table for each stage of the decision."""
    console, stages = stdout_console(), advice.explain()
    for name, found in stages.items():
        rows = found if isinstance(found, list) else [found]
        console.print(capital(name.replace("_", " ")), style="bold")
        if not rows:
            console.print("None.\n")
            continue
        columns = [key for key in rows[0] if any(row[key] is not None for row in rows)]
        table = plain_table(*(key.replace("_", " ") for key in columns))
        for row in rows:
            table.add_row(*(_cell(row[key]) for key in columns))
        console.print(table)


def _cell(value: object) -> str:
    if isinstance(value, list):
        return "\n+ ".join(value)
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def print_reviews(reviews: Sequence[Review]) -> None:
    console, first = stdout_console(), reviews[0].advice
    _heading(console, first, "replayed")
    table = plain_table(
        "Time", "Review", "Advice", "Given", *([">Gain"] if first.provenance else []), "Urgent"
    )
    for review in reviews:
        advice, gain = review.advice, review.gain
        given = advice.situation.formulary.name((*review.given, *review.other_given))
        urgent = dict.fromkeys(a.title for a in advice.alerts if a.urgency is Urgency.CRITICAL)
        table.add_row(
            f"{advice.at:{_TIME}}",
            review.trigger.replace("_", " "),
            advice.headline,
            given or "none on record",
            *(["" if gain is None else f"{gain:+.1f}"] if first.provenance else []),
            ", ".join(urgent),
        )
    console.print(table)
    caveat = f"{GAIN_CAVEAT} " if first.provenance else ""
    console.print(f"{caveat}{first.trained_on} {SCOPE}\n", style="dim")


def print_differences(differences: Sequence[Difference]) -> None:
    console, table = stdout_console(), plain_table("Time", "Before", "With the edits")
    console.rule(Text(f"Patient {excerpt(differences[0].after.subject_id)}", "bold"), align="left")
    table.columns[0].no_wrap = True
    for one in differences:
        sides = (one.before, one.ended_alerts), (one.after, one.new_alerts)
        cells = (_side(advice, alerts, one.changed) for advice, alerts in sides)
        table.add_row(f"{one.after.at:{_TIME}}", *cells)
    console.print(table)


def _side(advice: Advice, alerts: Sequence[Alert], changed: Sequence[str]) -> str:
    lines = [advice.headline, *(f"{one.urgency.capitalize()}: {one.message}" for one in alerts)]
    if "course_ends" in changed and advice.course_ends:
        lines.append(f"The course ends on {advice.course_ends:%Y-%m-%d}.")
    if "doses" in changed:
        name = advice.situation.formulary.label
        lines += (f"{name(dose.drug)}: {dose.text}" for dose in advice.doses)
    return "\n".join(lines)
