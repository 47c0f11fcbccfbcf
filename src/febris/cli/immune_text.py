"""What each command of `febris immune` prints for a person to read."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from febris.display.console import plain_table, stdout_console
from febris.display.prose import counted, excerpt, listing, percent, quoted, some_of, times
from febris.immune.network import Network
from febris.immune.rows import GROUPS, Finding

if TYPE_CHECKING:
    from febris.immune.screening import Screening

Json = Mapping[str, Any]
_GENES_SHOWN, _DIAGNOSES_SHOWN = 5, 3
_TOP_SHOWN = 2  # the third of the report's sizes
_STATUSES = {"met": "met", "unmet": "not met", "not_tested": "not yet known"}


def _say(text: str, style: str = "") -> None:
    console = stdout_console()
    console.print(text, style=style, soft_wrap=not console.is_terminal)


def _table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A table with no rows is not shown."""
    table = plain_table(*headers, rows=rows)
    table.show_header, table.show_edge = any(h.removeprefix(">") for h in headers), False
    if table.row_count:
        _say(f"\n{title}", "bold")
        stdout_console().print(table)


def _rate(share: float) -> str:
    """A rate may be far smaller than any risk that is worth telling apart."""
    return f"{100 * share:.3g}%"


def _figure(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


def show_assessment(answer: Json) -> None:
    _show_risk(answer)
    _show_evidence(answer)
    _show_categories(answer)
    _show_criteria(answer["criteria"])
    genes = answer["genes"][:_GENES_SHOWN] if answer["flagged"] else []
    title = "Genes whose diseases fit best (candidates for an immunologist; --json lists twenty)"
    _table(title, ["gene", "disease"], ([g["gene"], "".join(g["diseases"][:1])] for g in genes))
    questions = (
        [row["label"], percent(row["risk_if_present"]), percent(row["risk_if_absent"])]
        for row in answer["questions"]
    )
    _table("Worth asking or testing next", ["finding", ">risk if present", ">if absent"], questions)
    title = "The ten warning signs (two or more call for evaluation; - is not recorded)"
    _table(title, ["", ""], map(_warning_sign, answer["warning_signs"]))
    _say(f"\n{answer['caveat']}", "bold")
    _say(f"The network holds {answer['network']}. It is not clinically validated.\n", "dim")


def _show_risk(answer: Json) -> None:
    if answer["subject_id"] is not None:
        _say(f"Patient {quoted(answer['subject_id'])} {(answer['at'] or '')[:10]}".strip(), "bold")
    for alert in answer["alerts"]:
        if alert["urgent"]:
            _say(f"URGENT: {alert['message']}\n", "bold red")
    if answer["to_check"]:
        _say(f"CHECK FIRST: {listing(answer['to_check'])}. See the alerts below.", "bold yellow")
    side = "FLAGGED, above" if answer["flagged"] else "not flagged, within"
    verdict = f"{side} the {percent(answer['threshold'])} threshold"
    _say(f"Risk of primary immunodeficiency {percent(answer['risk'])}: {verdict}", "bold")
    met, age = [sign["met"] for sign in answer["warning_signs"]], "not given"
    if (years := answer["age"]) is not None:
        age = f"{years:.1f} years" if years >= 1 else counted(int(12 * years), "month")
    baseline = percent(answer["baseline"])
    _say(f"With no finding {baseline}. Warning signs {sum(met)} of {len(met)}. Age {age}.")
    for alert in answer["alerts"]:
        if not alert["urgent"]:
            _say(f"\nAlert: {alert['message']}", "yellow")


def _warning_sign(row: Json) -> list[str]:
    source = "" if row["shown_by"] in (None, row["sign"]) else f", from: {row['shown_by']}"
    return ["yes" if row["met"] else "-", row["sign"] + source]


def _show_evidence(answer: Json) -> None:
    rows = []
    for row in answer["findings"] + answer["absent"]:
        label = f"{row['label']}: absent" if row in answer["absent"] else row["label"]
        notes = [row["discount"], row["episodes"] and counted(row["episodes"], "episode")]
        label += f" ({'; '.join(filter(None, notes))})" if any(notes) else ""
        ratio, risk = times(row["likelihood_ratio"]), percent(row["risk_without"])
        rows.append([label, ratio, risk, some_of(row["from"], written=str)])
    _table("What moved the risk", ["finding", ">odds", ">risk without it", "from"], rows)
    if not rows:
        _say("\nNothing given counts as a finding of the network.")
    not_judged = "Not judged (no age, exact value or limit at this age, or due to treatment)"
    for heading, items in {
        "Within a finding above, so not counted again": [r["label"] for r in answer["overlapping"]],
        "Discounted": [f"{row['label']} ({row['by']})" for row in answer["explained"]],
        "Overruled": [f"{row['label']} (by {row['by']})" for row in answer["overruled"]],
        "Tests done": [f"{row['label']} {row['result']}" for row in answer["tests_done"]],
        "Older than 24 months": answer["expired_codes"],
        "Codes that are no finding": answer["unused_codes"],
        not_judged: answer["undecided_results"],
    }.items():
        if items:
            _say(f"{heading}: {some_of(items, written=str)}.", "dim")


def _show_categories(answer: Json) -> None:
    rows = []
    for row in (row for row in answer["categories"] if row["category"] in answer["top"]):
        name, tests = f"{row['label']} ({row['category']})", row["first_tests"] or row["next_tests"]
        shares = f"{row['score']:.0%}", f"{row['baseline']:.0%}"
        rows.append([name, *shares, ", ".join(tests) or "none"])
    title = "Where to look" + ("" if answer["flagged"] else ", if you suspect one all the same")
    _table(title, ["category", ">share", ">baseline", "tests still to do"], rows)
    if not rows:
        _say("\nThe findings point to no category.")


def _show_criteria(diagnoses: Sequence[Json]) -> None:
    def cells(criterion: Json) -> list[str]:
        tests, shown_by = criterion["tests"], some_of(criterion["shown_by"], 3, written=str)
        detail = f"Next: {listing(tests)}" if tests else shown_by
        return [criterion["label"], _STATUSES[criterion["status"]], detail]

    possible = [row for row in diagnoses if row["status"] != "unmet"]
    for row in possible[:_DIAGNOSES_SHOWN]:
        title = f"ESID working criteria: {row['label']} ({_STATUSES[row['status']]})"
        _table(title, ["criterion", "", "shown by, or next test"], map(cells, row["criteria"]))
    if others := [row["label"] for row in possible[_DIAGNOSES_SHOWN:]]:
        _say(f"Also open (--json has their criteria): {'; '.join(others)}.", "dim")
    for row in diagnoses:
        if unmet := [one["label"] for one in row["criteria"] if one["status"] == "unmet"]:
            _say(f"{row['label']}: not met, since this fails: {unmet[0]}.", "dim")


def show_screening(result: "Screening", network: Network, out: Path) -> None:
    patients = counted(result.patients, "simulated patient" if result.simulated else "patient")
    _say(f"Screened {patients}: {result.flagged:,} flagged.")
    urgent = f"{result.urgent:,} urgent ({result.possible_scid:,} who may have SCID)"
    _say(f"On the list: {result.on_list:,}, of whom {urgent}.")
    for heading, counts in [
        ("Of these, waiting for someone to act", result.waiting),
        ("Changed", result.changes),
        ("Dropped from the previous list", result.dropped),
        ("Flagged but off the list", result.standings),
    ]:
        if parts := [f"{n:,} {name.replace('_', ' ')}" for name, n in counts.most_common()]:
            _say(f"{heading}: {', '.join(parts)}.")
    _say(f"Rows whose code could not be read: {result.unreadable_codes:,}.")
    if result.unknown_concepts:
        _say(
            f"SNOMED CT concepts that match no finding: {result.unknown_concepts:,}. A narrower "
            "concept matches only through an OMOP vocabulary or a row in your site file."
        )
    _say(f"Wrote {out}, in order of priority. The network holds {network.origin}.")


def show_fit(network: Network, report: Json, out: Path) -> None:
    _table("Patients", ["", ">"], ([step, f"{n:,}"] for step, n in report["steps"].items()))
    rows = []
    for name, group in report["cohort"].items():
        age = f"{group['age_mean']:.1f} ({group['age_sd']:.1f})" if group["age_sd"] else ""
        patients, ageless = f"{group['patients']:,}", f"{group['age_unknown']:,}"
        categories = ", ".join(f"{category} {n:,}" for category, n in group["categories"].items())
        rows.append([name.capitalize(), patients, age, ageless, categories])
    _table("Cohort", ["", ">patients", ">mean age (SD)", ">no age", "categories"], rows)
    rates, rows = [">cases", ">controls", ">p (Fisher)"], []
    for row in sorted(report["findings"], key=lambda row: row["p_value"]):
        finding = network.findings[row["finding"]]
        odds = times(finding.likelihood_ratio()) + (" fixed" if finding.fixed else "")
        if row["cases"] or row["controls"]:
            rows.append([finding.name, *_compared(row), odds])
    title = f"The {len(rows)} of {len(report['findings'])} findings that occur in these records"
    _table(title, ["finding", *rates, ">odds now"], rows)
    lacking = ([row["code"], *_compared(row)] for row in report["lacking_codes"])
    _table("Frequent codes that the network lacks", ["code", *rates], lacking)
    line = report["calibration"]
    tested = "Cross-validated" if line["cross_validated"] else "On the same few patients"
    _say(
        f"\nAt a prevalence of {_rate(line['prevalence'])}: intercept {line['intercept']:.2f}, "
        f"slope {line['slope']:.2f}. {tested}, a threshold of {_rate(line['threshold'])} "
        f"flags {percent(line['workload'])} of children and {percent(line['sensitivity'])} "
        "of cases. Choose another with --workload or --sensitivity."
    )
    _say(f"\nWrote {out}, {network.origin}. Use it with --network.")


def _compared(row: Json) -> list[str]:
    p_value = "<0.0001" if row["p_value"] < 0.0001 else f"{row['p_value']:.2g}"
    return [_rate(row["case_rate"]), _rate(row["control_rate"]), p_value]


def show_validation(metrics: Json, out: Path) -> None:
    _table("Patients", ["", ">"], ([step, f"{n:,}"] for step, n in metrics["steps"].items()))
    scores = {"network": "This network", "cross_validated": "Refitted, cross-validated"}
    scores["warning_signs"] = "Warning signs"
    _table(
        "Simulated patients" if metrics["simulated"] else "Validation",
        ["", ">AUROC (95% interval)", ">sensitivity", ">specificity", ">mean risk", ">top two"],
        ([name, *_accuracy(metrics[key])] for key, name in scores.items() if metrics[key]),
    )
    _say(
        f"\nThe mean risk is weighted to a prevalence of {_rate(metrics['prevalence'])}, and "
        "equals it in a network that is calibrated at that --prior."
    )
    groups, rows = {"Everyone": metrics["programme"]["all"]}, []
    for column, values in metrics["programme"]["by"].items():
        groups |= {excerpt(f"{column}: {value}"): group for value, group in values.items()}
    for name, group in groups.items():
        lead, top = group["lead_time"], group["top"][: _TOP_SHOWN + 1]
        flagged = f"{lead['flagged_before']:,} of {lead['dated_cases']:,}"
        months, new = (
            _figure(n, ".1f") for n in (lead["median_months"], group["new_names"]["mean"])
        )
        rows.append(
            [name, flagged, months, new, _figure(top[-1]["precision"], ".0%") if top else ""]
        )
    headers = ["", ">flagged before diagnosis", ">months ahead", ">new names a month"]
    headers.append(f">cases in top {top[-1]['k']}" if top else ">")
    _table("What a programme would have got", headers, rows)
    _say(f"\nWrote {out / 'report.html'}.")


def _accuracy(result: Json) -> list[str]:
    return [
        "{:.3f} ({:.3f}–{:.3f})".format(result["auroc"], *result["auroc_interval"]),
        f"{result['at_threshold']['sensitivity']:.0%}",
        f"{result['at_threshold']['specificity']:.1%}",
        percent(result["mean_risk"]) if "mean_risk" in result else "",
        f"{top['mean']:.0%}" if (top := result.get("top_two", {}).get("posterior")) else "",
    ]


def show_findings(findings: Sequence[Finding], network: Network) -> None:
    def cells(row: Finding) -> list[str]:
        rates = map(_rate, (row.with_disease, row.without_disease))
        return [row.name + "*" * row.core, row.label, *rates, times(row.likelihood_ratio())]

    for group, title in GROUPS.items():
        rows = (cells(finding) for finding in findings if finding.group == group)
        _table(title, ["name", "finding", ">with PI", ">without", ">odds"], rows)
    _say(
        f"\n* a core finding. The network holds {network.origin}." if findings else "None matches."
    )
