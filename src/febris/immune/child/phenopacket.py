"""A child as a GA4GH phenopacket of version 2, for a variant prioritiser such as Exomiser."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from febris.display.prose import some_of
from febris.errors import InputError
from febris.immune.catalogue import Catalogue
from febris.immune.child.assessment import Assessment
from febris.immune.child.evidence import Evidence
from febris.immune.codes import hpo_terms
from febris.immune.genes.annotations import shipped_annotations
from febris.immune.overlap import Fact
from febris.io.outputs import FileFormat, opens_with
from febris.site import SHIPPED

_FILE = FileFormat("a phenopacket", (".json",), opens_with('"createdBy": "febris'))
_VAGUE_DEPTH = 2  # the root, and the organ systems beneath it
_CHOSEN_TERMS = {row["finding"]: row["hpo"][3:] for row in SHIPPED.rows("phenopacket_terms")}
_HPO = {
    "id": "hp",
    "name": "Human Phenotype Ontology",
    "url": "http://purl.obolibrary.org/obo/hp.owl",
    "namespacePrefix": "HP",
    "iriPrefix": "http://purl.obolibrary.org/obo/HP_",
}


def phenopacket(assessment: Assessment) -> dict[str, Any]:
    """What was ruled out is left out, since Exomiser may read an excluded term as present.

    The genes are in words. The schema's place for a gene is inside a diagnosis, which LIRICAL
    takes as known.
    """
    subject_id, evidence = assessment.subject_id or "child", assessment.evidence
    if not (features := _features(evidence)):
        raise InputError(
            "No finding of this child has an HPO term, so a phenopacket would be empty."
        )
    sex = (evidence.child.sex or "unknown_sex").upper()
    subject: dict[str, Any] = {"id": subject_id, "sex": sex}
    if evidence.age is not None:
        subject["timeAtLastEncounter"] = {"age": {"iso8601duration": _duration(evidence.age)}}
    genes = ", ".join(candidate.gene for candidate in assessment.genes)
    summary = f"Genes whose diseases fit the findings, best first. None was sequenced: {genes}"
    release = re.findall(r"ontology ([\d-]+)", shipped_annotations().credit)[0]
    return {
        "id": subject_id,
        "metaData": {
            "created": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
            "createdBy": f"febris {version('febris')}",
            "phenopacketSchemaVersion": "2.0",
            "resources": [_HPO | {"version": release}],
        },
        "subject": subject,
        "phenotypicFeatures": features,
        "interpretations": [
            {"id": subject_id, "progressStatus": "IN_PROGRESS", "summary": summary}
        ],
    }


def write_phenopacket(assessment: Assessment, path: str | Path, *inputs: Path | None) -> None:
    content = json.dumps(phenopacket(assessment), indent=1)
    with _FILE.replacing(Path(path), *inputs) as draft:
        draft.write_text(content + "\n", encoding="utf-8")


def _features(evidence: Evidence) -> list[dict[str, Any]]:
    """The terms that were given, then those of the findings that no other term already implies."""
    annotations = shipped_annotations()
    overruled = {source for by in evidence.overruled.values() for s in by.values() for source in s}
    given = [term[3:] for term in evidence.terms if term not in overruled]
    given = [term for term in given if term in annotations.terms]
    derived = dict(_derived(evidence))
    implied = {above for term in (*given, *derived) for above in annotations.lineage(term) - {term}}
    return [
        {"type": {"id": f"HP:{term}", "label": _name(term)}}
        | ({} if term in given else {"description": derived[term]})
        for term in dict.fromkeys([*given, *derived])
        if term in given or term not in implied
    ]


def _derived(evidence: Evidence) -> Iterator[tuple[str, str]]:
    """A term for each finding that no given term stands for, with its origin."""
    findings = evidence.tables.findings
    for own in map(findings.__getitem__, evidence.present):
        sources = [s for s in evidence.facts[Fact(own.name)] if s not in evidence.terms]
        origin = some_of([source for source in sources if source != own.name], 4, str) or "entered"
        # Five pneumonias have no term of their own, but they are recurrent pneumonia.
        fewer = [
            name
            for name, other in findings.items()
            if own.repeats == (name,)
            or (own.repeats and other.repeats == own.repeats and other.episodes < own.episodes)
        ]
        for name in [own.name, *fewer] if sources else []:
            if term := _CHOSEN_TERMS.get(name) or _common_term(name, evidence.tables):
                yield term, f"{own.label} ({origin})"


def _common_term(finding: str, tables: Catalogue) -> str | None:
    """The narrowest that holds whichever of the finding's terms the child has."""
    annotations, own = shipped_annotations(), [code[3:] for code in tables.terms_of(finding)]
    if not (lineages := [annotations.lineage(term) for term in own if term in annotations.terms]):
        return None
    term = max(sorted(frozenset.intersection(*lineages)), key=lambda t: len(annotations.lineage(t)))
    return term if len(annotations.lineage(term)) > _VAGUE_DEPTH else None


def _name(term: str) -> str:
    """The shipped tables name only the terms that bear on immunodeficiency."""
    listed = hpo_terms().get(f"HP:{term}", {}).get("name")
    return shipped_annotations().terms[term].name or listed or f"HP:{term}"


def _duration(age: float) -> str:
    years, months = divmod(int(12 * age + 0.001), 12)
    return f"P{years}Y{months}M" if years or months >= 2 else f"P{round(365.25 * age)}D"
