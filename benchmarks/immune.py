"""The immunodeficiency network on published cases, ordinary children and simulated hospitals."""

import csv
import gzip
import json
import re
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.immune_stories import stories
from benchmarks.tables import DATA, table
from febris.immune import Network, fit, screen, validate
from febris.immune.simulation import write_hospital
from febris.io.database import connect, literal

# The immune system with infections; respiratory infection; bronchiectasis; platelet count;
# anaemia; pancytopenia.
_IMMUNE_OR_BLOOD = ("0002715", "0011947", "0002110", "0011873", "0001903", "0001876")
_BLOOD_COUNT = "wbc, neutrophils, lymphocytes, eosinophils, platelets, hemoglobin"
# Each one's seed, the spread of its likelihood ratios, and how many children are fitted.
_HOSPITALS = [(0, 0.5, 2_000), *((n, 0.5, 20_000) for n in range(3))]


def _descendants(ontology: Path, roots: set[str]) -> set[str]:
    children = defaultdict(set)
    for stanza in gzip.decompress(ontology.read_bytes()).decode().split("[Term]\n")[1:]:
        term = stanza.split()[1]
        children[term] |= set(re.findall(r"^alt_id: (\S+)", stanza, re.MULTILINE))
        for parent in re.findall(r"^(?:is_a|replaced_by): (\S+)", stanza, re.MULTILINE):
            children[parent].add(term)
    found, waiting = set(), set(roots)
    while waiting:
        found |= waiting
        waiting = set().union(*(children[term] for term in waiting)) - found
    return found


def published_cases(data: Path, scratch: Path) -> dict[str, Any]:
    """`validate` on the patients who have some immune or blood-count finding."""
    folder = data / "immune" / "published-cases"
    roots = {f"HP:{number}" for number in _IMMUNE_OR_BLOOD}
    terms = _descendants(data / "immune" / "hpo" / "hp.obo.gz", roots)
    with (folder / "phenopackets.jsonl").open(encoding="utf-8") as file:
        kept = {
            packet["id"]
            for packet in map(json.loads, file)
            for feature in packet.get("phenotypicFeatures", [])
            if not feature.get("excluded") and feature["type"]["id"] in terms
        }
    labels = scratch / "labels.csv"
    with (folder / "labels.csv").open(newline="") as given, labels.open("w", newline="") as chosen:
        csv.writer(chosen).writerows(row for row in csv.reader(given) if row[0] in {"id", *kept})
    return validate(folder / "phenopackets.jsonl", scratch / "report", labels=labels)


def nhanes(data: Path, scratch: Path) -> list[tuple[Any, ...]]:
    """For each group: its children, and the shares flagged (plain, weighted) and told of SCID."""
    survey = literal(data / "immune" / "nhanes-children.csv.gz")
    events, risks = scratch / "nhanes.parquet", scratch / "nhanes-risks.parquet"
    with connect() as connection:
        connection.execute(
            f"""COPY (
                SELECT seqn AS subject_id, DATE '2020-01-01' AS time, code, numeric_value
                FROM (SELECT seqn, age_years::DOUBLE AS age, {_BLOOD_COUNT} FROM {survey})
                UNPIVOT (numeric_value FOR code IN (age, {_BLOOD_COUNT}))
            ) TO {literal(events)}"""
        )
        screen(events, risks)
        return connection.sql(
            f"""SELECT coalesce(race_ethnicity, 'all'), count(*), avg(flagged::INT),
                sum(weight * flagged::INT) / sum(weight), avg(contains(alerts, 'scid')::INT)
            FROM {survey} JOIN {literal(risks)} ON subject_id = seqn::VARCHAR
            GROUP BY ROLLUP (race_ethnicity) ORDER BY race_ethnicity NULLS LAST"""
        ).fetchall()


def discharges(data: Path, scratch: Path) -> dict[str, tuple[int, int]]:
    """Of the NHDS's children: how many are flagged or alerted, and of how many."""
    risks = scratch / "nhds-risks.parquet"
    screen(data / "immune" / "nhds-children.csv.gz", risks)
    groups = {
        "flagged, of those with no immunodeficiency code": (
            "flagged",
            "alerts NOT LIKE '%_diagnos%'",
        ),
        "SCID alert, of infants": ("contains(alerts, 'possible_scid')", "age < 1"),
        "call for a blood count, of infants": ("contains(alerts, 'needs_blood_count')", "age < 1"),
        "adhesion defect alert, of infants": ("contains(alerts, 'possible_lad')", "age < 1"),
        "HLH alert": ("contains(alerts, 'possible_hlh')", "true"),
    }
    with connect() as connection:
        return {
            name: connection.sql(
                f"SELECT count(*) FILTER ({what}), count(*) FROM {literal(risks)} WHERE {who}"
            ).fetchall()[0]
            for name, (what, who) in groups.items()
        }


class Scored(NamedTuple):
    auroc: float
    excess: float  # the mean risk at the network's prior, over that prior
    sensitivity: float
    specificity: float


def simulated_hospital(
    scratch: Path, patients: int, new_patients: int = 40_000, **rates: Any
) -> tuple[float, dict[str, Scored]]:
    """On new, undiagnosed children of the hospital that was fitted: the best AUROC, and each's."""
    past, new, out = scratch / "past.parquet", scratch / "new.parquet", scratch / "risks.parquet"
    write_hospital(past, patients, seed=1, diagnosed=1, **rates)
    truth = write_hospital(new, new_patients, seed=2, prevalence=0.2, diagnosed=0, **rates)
    is_case = np.array([category is not None for category in truth.categories])
    networks = {
        "--plain": Network.load(plain=True),
        "shipped": Network.load(),
        "fitted": fit(past, scratch / "network.json").network,
    }
    results = {}
    for name, network in networks.items():
        screen(new, out, network=network)
        with connect() as connection:
            rows = connection.read_parquet(str(out)).order("subject_id").fetchnumpy()
        risks, flagged, prior = np.asarray(rows["risk"]), np.asarray(rows["flagged"]), network.prior
        mean = prior * risks[is_case].mean() + (1 - prior) * risks[~is_case].mean()
        shares = flagged[is_case].mean(), 1 - flagged[~is_case].mean()
        results[name] = Scored(*map(float, (roc_auc_score(is_case, risks), mean / prior, *shares)))
    return float(roc_auc_score(is_case, truth.best_scores)), results


def _story_table() -> str:
    groups = defaultdict(list)
    for story in stories():
        groups[story.set, "immunodeficient" if story.category else "ordinary"].append(story)
    rows = [
        [
            *(name, kind, len(group), sum(story.answer.flagged for story in group)),
            sum(any(alert.urgent for alert in story.answer.alerts) for story in group),
            sum(story.category in story.answer.top for story in group) or "",
        ]
        for (name, kind), group in groups.items()
    ]
    return table(["set", "children", "number", "flagged", "urgent", "category in top two"], rows)


def _published_tables(metrics: dict[str, Any]) -> str:
    scores = {
        "shipped network": metrics["network"],
        "refitted, cross-validated by paper": metrics["cross_validated"],
        "count of warning signs": metrics["warning_signs"],
    }
    risk_rows = [
        [
            name,
            "{:.3f} ({:.2f}–{:.2f})".format(result["auroc"], *result["auroc_interval"]),
            *(f"{result['at_threshold'][key]:.0%}" for key in ("sensitivity", "specificity")),
        ]
        for name, result in scores.items()
    ]
    answers = {
        "shipped network": metrics["network"]["top_two"]["posterior"],
        "shipped, the paper's summed rule": metrics["network"]["top_two"]["summed"],
        "refitted, cross-validated by paper": metrics["cross_validated"]["top_two"]["posterior"],
        "always " + " and ".join(metrics["fixed_answer"]["answer"]): metrics["fixed_answer"][
            "top_two"
        ],
    }
    top_rows = [
        [name, *(f"{share:.0%}" for share in [result["mean"], *result["by_category"].values()])]
        for name, result in answers.items()
    ]
    categories = [f"{name} ({cases})" for name, cases in metrics["categories"].items()]
    return "\n\n".join(
        [
            f"Published, with an immune or blood-count finding: {metrics['steps']['Cases']} "
            f"cases and {metrics['steps']['Controls']} controls from {metrics['clusters']} papers.",
            table(["score", "AUROC (95% interval)", "sensitivity", "specificity"], risk_rows),
            table(["top two", "mean", *categories], top_rows),
        ]
    )


def run(quick: bool) -> str:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        published, groups = published_cases(DATA, scratch), nhanes(DATA, scratch)
        counts = discharges(DATA, scratch)
        hospitals = {
            (hospital, spread, patients): simulated_hospital(
                scratch, patients, hospital=hospital, spread=spread
            )
            for hospital, spread, patients in (_HOSPITALS[:1] if quick else _HOSPITALS)
        }
    survey = [
        [name, f"{n:,}", *(f"{share:.2%}" for share in shares)] for name, n, *shares in groups
    ]
    simulated = [
        [
            *(hospital, spread, f"{patients:,}", f"{best:.3f}", name, f"{one.auroc:.3f}"),
            *(f"{one.excess:.2f}", f"{one.sensitivity:.0%}", f"{one.specificity:.1%}"),
        ]
        for (hospital, spread, patients), (best, results) in hospitals.items()
        for name, one in results.items()
    ]
    header = ["hospital", "spread", "children fitted", "best AUROC", "network", "AUROC"]
    header += ["mean risk / prevalence", "sensitivity", "specificity"]
    discharged = [[name, n, f"{of:,}", f"{n / of:.2%}"] for name, (n, of) in counts.items()]
    return "\n\n".join(
        [
            _published_tables(published),
            "Children's discharges of the NHDS, 2010.",
            table(["", "children", "of", "share"], discharged),
            "Model-written children, as a clinic would code them.",
            _story_table(),
            "NHANES children, by blood count and age alone.",
            table(["group", "children", "flagged", "flagged, weighted", "SCID alert"], survey),
            "New children of a simulated hospital, fitted with 10% cases and weighted to 1%.",
            table(header, simulated),
        ]
    )
