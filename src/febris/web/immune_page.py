"""The immunodeficiency page: one child, the network, a referral summary and a population."""

from datetime import date
from itertools import groupby
from math import log
from typing import Annotated, Any, Literal

from fastapi import APIRouter
from pydantic import Field
from starlette.responses import HTMLResponse

from febris.display.pages import render
from febris.display.prose import percent, times
from febris.errors import InputError
from febris.events.record import Record
from febris.events.vocabulary.variables import variables
from febris.immune import EXAMPLES, Assessment, Network, assess
from febris.immune.child.file import TYPED
from febris.immune.child.phenopacket import phenopacket
from febris.immune.child.typed import problem_list
from febris.immune.network import finding_json
from febris.immune.population.reviews import DISMISSED, Shown
from febris.immune.rows import GROUPS
from febris.web import records
from febris.web.population import PAGE_ROWS, Subset
from febris.web.schemas import Findings, Question
from febris.web.tools import Loaded, Tools

router = APIRouter(prefix="/immune", include_in_schema=False)

_BLOOD_COUNT = ("wbc", "neutrophils", "lymphocytes", "eosinophils", "hemoglobin", "platelets")
_LOWEST_SHOWN = 0.001
_ROW_HEIGHT, _GROUP_GAP = 19, 12  # in the drawing of the network


class Child(Findings):
    age: Annotated[str, Field(max_length=100)] | float | None = None  # type: ignore[assignment]
    pasted: str = Field("", max_length=200_000)  # codes, or a problem list
    view: Literal["assessment", "network", "referral"] = "assessment"
    record: str | None = None
    simulated: bool = False


class Search(Question):
    text: str = Field("", max_length=200)
    only: Subset = "all"
    start: int = Field(0, ge=0, lt=2**31)


class Subject(Question):
    subject: str = Field(min_length=1)


class ReviewMark(Subject):
    status: Literal["dismissed", "referred", "diagnosed", "open"]
    shown: str = Field(max_length=20_000)  # the row as the page had it, which may not be the newest
    reviewer: str = Field(max_length=100, pattern=r"\S")
    note: str = Field("", max_length=1000)
    category: str = ""


class Undo(Question):
    row: str


@router.get("", response_class=HTMLResponse)
def page(tools: Loaded) -> str:
    tables, known = tools.network.catalogue, variables(tools.site)
    first_line = [code for category in tables.categories.values() for code in category.first_tests]
    unplaced, sections = {code: known[code] for code in tables.tests}, {}
    for title, codes in [
        ("Blood count results", _BLOOD_COUNT),
        ("Immunology results", ["igg", "iga", "igm", "ige", *first_line]),
        ("Further results", sorted(unplaced, key=lambda code: known[code].label.casefold())),
    ]:
        sections[title] = [unplaced.pop(code) for code in codes if code in unplaced]
    shown = {"network": tools.network.to_json(), "categories": tables.categories}
    return render("web_immune.html", examples=EXAMPLES, sections=sections, **shown)


@router.post("/view", response_class=HTMLResponse)
def view(child: Child, tools: Loaded) -> str:
    assessment, record, unread = _assessed(child, tools)
    answer = assessment.to_json(with_genes=child.view != "network")
    results = assessment.evidence.child.results
    return render(
        f"web_immune_{child.view}.html",
        answer=answer,
        is_age_typed=child.age is not None,
        unread=unread,
        graph=_graph(tools.network, answer) if child.view == "network" else None,
        simulated=child.simulated or (record is not None and "simulated" in record.codes),
        results=[one for one in results if one.time == TYPED and one.value is not None],
        today=date.today(),
        percent=percent,
        times=times,
        along=_along_scale,
    )


@router.post("/phenopacket")
def export(child: Child, tools: Loaded) -> dict[str, Any]:
    return phenopacket(_assessed(child, tools)[0])


def _assessed(child: Child, tools: Tools) -> tuple[Assessment, Record | None, dict[str, list[str]]]:
    """With the opened record, and the pasted lines that were not used."""
    record = records.unsealed(child.record) if child.record else None
    typed = child.model_dump(include=set(Findings.model_fields))
    pasted = problem_list(child.pasted, tools.network.catalogue)
    typed["codes"] += pasted.codes
    typed["present"] += [name for name in pasted.findings if name not in child.absent]
    return assess(record, **typed, network=tools.network), record, pasted.unread


@router.post("/search")
def search(question: Search, tools: Loaded) -> list[str]:
    return [finding.name for finding in tools.network.search(question.text)]


@router.post("/population", response_class=HTMLResponse)
def population(question: Search, tools: Loaded) -> str:
    shown, rows, total = tools.population.page(question.text.strip(), question.only, question.start)
    return render(
        "web_immune_population.html",
        shown=shown,
        screening=shown.summary,
        urgent_kinds=tools.network.catalogue.urgent_alerts,
        is_example=tools.population_source is None,
        network=tools.network,
        keeps_reviews=tools.population.reviews is not None,
        rows=rows,
        total=total,
        start=question.start,
        step=PAGE_ROWS,
        percent=percent,
    )


@router.post("/open")
def open_child(question: Subject, tools: Loaded) -> dict[str, str]:
    return {"record": records.sealed(tools.population.record(question.subject))}


@router.post("/review")
def review(question: ReviewMark, tools: Loaded) -> dict[str, str]:
    if question.category and question.category not in tools.network.shares:
        raise InputError("There is no such category.")
    is_urgent = Shown.read(question.shown).names & {*tools.network.catalogue.urgent_alerts}
    if is_urgent and question.status == DISMISSED and not question.note.strip():
        raise InputError("This child has an urgent alert. Say in the note why it does not apply.")
    row = tools.population.review(**question.model_dump())
    return {"row": records.locked(b"review:" + row.encode())}


@router.post("/undo")
def undo(question: Undo, tools: Loaded) -> dict[str, str]:
    row = records.unlocked(question.row).removeprefix(b"review:")
    tools.population.undo(row.decode(errors="replace"))
    return {}


def _graph(network: Network, answer: dict[str, Any]) -> dict[str, Any]:
    """The places of the categories, the core findings, and any other known of this child."""
    # A finding that another stands for, or that is set aside, is drawn as not counting.
    lists = dict.fromkeys(["explained", "overruled", "overlapping"], "uncounted")
    lists |= {"absent": "absent", "findings": "present"}
    states = {fact["finding"]: state for name, state in lists.items() for fact in answer[name]}
    ratios = {f["finding"]: f["likelihood_ratio"] for f in (*answer["absent"], *answer["findings"])}
    shown = (finding for finding in network.search() if finding.core or finding.name in states)
    groups, nodes, y = [], [], 0
    for group, findings in groupby(shown, key=lambda finding: finding.group):
        groups.append((y := y + _GROUP_GAP, GROUPS[group]))
        for finding in findings:
            y += _ROW_HEIGHT
            state, ratio = states.get(finding.name, ""), finding.likelihood_ratio()
            place = {"y": y, "state": state, "ratio": ratios.get(finding.name, ratio)}
            nodes.append(finding_json(finding) | place)
        y += _ROW_HEIGHT
    step = y / len(network.shares)
    categories = {name: round(step * (n + 0.5)) for n, name in enumerate(network.shares)}
    return {"height": y, "groups": groups, "findings": nodes, "categories": categories}


def _along_scale(risk: float) -> float:
    """How far along a logarithmic scale from 0.1% to 100%, in per cent of its length."""
    return round(100 * (1 - log(max(risk, _LOWEST_SHOWN)) / log(_LOWEST_SHOWN)), 1)
