"""Advice as HTML: a page of its own, or a body that the web app puts in its own page."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import isfinite

from markupsafe import Markup

from febris.display.pages import page_file, render
from febris.display.prose import capital, day_and_time, duration, excerpt, number
from febris.sepsis.advice import Advice, Appraisal
from febris.sepsis.advice.answer import SCOPE
from febris.sepsis.advice.forecasts import score_name
from febris.sepsis.advice.page.charts import Charts
from febris.sepsis.antibiogram.patient_cover import SOURCE_WORDS
from febris.sepsis.formulary.spectrum import verdict
from febris.sepsis.formulary.thresholds import thresholds
from febris.sepsis.microbiology.isolates import Isolate
from febris.sepsis.microbiology.organisms import Role
from febris.sepsis.microbiology.resistance import Cover
from febris.sepsis.situation.allergies import allergies
from febris.sepsis.situation.warnings import Alert, Urgency

Forms = Mapping[Alert | None, Markup]  # the web app's, for the recommendation (None) and each alert

PAGE_FILE = page_file("an advice page", "Antibiotic advice")
_MOST_COLUMNS = 6
_NOT_COUNTED = {
    Role.SKIN: "Taken for a contaminant",
    Role.FLORA: "Not a pathogen",
    Role.NON_BACTERIAL: "Not bacterial",
    Role.SEPARATE: "Needs its own treatment",
    None: "Name not recognised",
}


class View:
    """What the macros of `advice_parts.html` show."""

    scope, excerpt = SCOPE, staticmethod(excerpt)

    def __init__(self, advice: Advice, responses: Forms | None = None, statements: str = ""):
        self.advice, self.responses, self.statements = advice, responses or {}, statements
        self.charts, self.score_name = Charts(advice), score_name(advice.situation)
        self._decided = f"{advice.at.day} {advice.at:%b %Y, %H:%M}"

    def alerts(self, urgency: str) -> list[Alert]:
        return [alert for alert in self.advice.alerts if alert.urgency is Urgency(urgency)]

    @property
    def facts(self) -> list[tuple[str, str]]:
        advice, situation = self.advice, self.advice.situation
        sex, age, _, weight = situation.statics
        person = [sex or "sex unknown", "age unknown" if age is None else f"{int(age)} years"]
        person += [f"{number(round(weight))} kg"] if weight else []
        running = [
            f"{situation.formulary.label(course.drug)} ({duration(advice.at - course.start)})"
            for course in situation.therapy.running
        ]
        # An allergy is never cut short: its last word may be "anaphylaxis".
        allergic = "; ".join(one.text for one in allergies(situation))
        facts = [
            ("Patient", f"{excerpt(advice.subject_id)} · {', '.join(person)}"),
            ("Infection", self._infection),
            ("Running", ", ".join(running) or "No antibiotic on record"),
            ("Allergies", allergic or "None on record"),
            ("Changed limits", "; ".join(self._changed_limits)),
            ("Decided", self._decided),
        ]
        return [(name, told) for name, told in facts if told]

    @property
    def running_head(self) -> str:
        head = f"Patient {excerpt(self.advice.subject_id)} · {self._decided}"
        return f"{head} · SIMULATED, not for patient care" if self.advice.simulated else head

    @property
    def _changed_limits(self) -> list[str]:
        situation = self.advice.situation
        shipped = {one.rule: (one.above, one.above_male, one.below) for one in thresholds()}
        changed = []
        for one in thresholds(situation.site):
            if shipped.get(one.rule) != (one.above, one.above_male, one.below):
                limits = {"above": one.limit(situation.statics.sex), "below": one.below}
                told = [f"{side} {number(n)}" for side, n in limits.items() if n and isfinite(n)]
                changed.append(f"{one.label} {' or '.join(told) or 'off'}")
        return changed

    @property
    def _infection(self) -> str:
        infection = self.advice.situation.infection
        source = capital(SOURCE_WORDS[infection.source])
        onset = {True: ", caught in hospital", False: ", caught in the community", None: ""}
        evidence = f" · {infection.evidence}" if infection.evidence else ""
        return f"{source}{onset[infection.is_hospital_onset]}{evidence}"

    @property
    def next_review(self) -> str:
        due = self.advice.next_review
        return f"{day_and_time(due)}, in {duration(due - self.advice.at)}"

    @cached_property
    def others(self) -> list[Appraisal]:
        """The regimens that are not on the shortlist, the allowed first."""
        shown = self.advice.shortlist
        rest = (one for one in self.advice.regimens if one not in shown)
        return sorted(rest, key=lambda one: (not one.is_allowed, one.score or 0))

    @cached_property
    def forecast_regimens(self) -> list[Appraisal]:
        shown = [one for one in self.advice.shortlist if one.row is not None]
        return shown or [one for one in self.others if one.row is not None and one.is_allowed]

    @cached_property
    def drugs(self) -> list[str]:
        """The columns of the table of what has grown."""
        shown = (drug for regimen in self.advice.shortlist for drug in regimen.drugs)
        return list(dict.fromkeys([*shown, *self.advice.running]))[:_MOST_COLUMNS]

    def cover(self, isolate: Isolate, drug: str) -> tuple[str, str]:
        """A style, and the words."""
        if (found := verdict(isolate.traits, drug, self.advice.situation.site)) is None:
            return "unsure", "? Not known"
        if not found.covers:
            return ("unsure", "? In a pair") if found.partners else ("no", "✕ No")
        if found.cover is Cover.DOUBTFUL:
            return "unsure", "? Doubtful"
        return "yes", "✓ Expected" if found.is_provisional else "✓ Yes"

    def why_not_counted(self, isolate: Isolate) -> str:
        return "" if isolate.needs_cover else _NOT_COUNTED.get(isolate.role, "May be colonisation")

    def name_of(self, isolate: Isolate) -> str:
        """One report may name several organisms."""
        name, names = excerpt(isolate.name), [one.name for one in isolate.sample.isolates]
        if names.count(isolate.name) > 1 and isolate.organism:
            return f"{capital(isolate.organism.lineage[0].replace('_', ' '))}, in “{name}”"
        return name


def advice_html(advice: Advice, responses: Forms | None = None, statements: str = "") -> Markup:
    """One answer's sections, with the web app's forms. They need the styles of `advice.css`."""
    return Markup(render("advice_body.html", view=View(advice, responses, statements)))


def advice_page(answers: Sequence[Advice]) -> str:
    """A self-contained page."""
    return render("advice_page.html", views=[View(advice) for advice in answers])
