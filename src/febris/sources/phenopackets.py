"""GA4GH phenopackets: one file, JSON Lines, or a folder of either.

Phenotypic features, sex and age are read, in versions 1 and 2. Diseases and interpretations are the
answer, so they never become events.
"""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa

from febris.display.prose import quoted
from febris.errors import InputError
from febris.events.options import ReadOptions
from febris.events.unread import UNREAD
from febris.events.vocabulary.variables import find_variable
from febris.io.database import Connection
from febris.io.text_files import open_text
from febris.site import SHIPPED, Site
from febris.sources.translation import Translation

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_SIGNATURE = re.compile(rb'"(phenotypic_?features|phenopacket_?schema_?version|metadata)"', re.I)
_MOST_BYTES = 1_000_000_000
# The root of the ontology says nothing, and keeps a patient who has no terms in the table.
_ANY_TERM = "HP:0000001"
_SEXES = {"1": "female", "2": "male"} | dict.fromkeys(("0", "3", "UNKNOWN_SEX", "OTHER_SEX"), "")
_RECURRENT = "HP:0031796"
RECURRENCES = {row["term"]: row["recurrent_term"] for row in SHIPPED.rows("hpo_recurrences")}
_YEARS_IN = {"Y": 1, "M": 1 / 12, "W": 7 / 365.25, "D": 1 / 365.25}
_COLUMNS = ("subject_id", "time", "code", "numeric_value", "text_value")
Row = tuple[str, None, str, float | None, str | None]


def matches(path: Path) -> bool:
    for file in _files(path)[:20]:
        with file.open("rb") as stream:
            start = stream.read(200_000).replace(b"\0", b"")
        if b'"resourceType"' in start:
            return False
        if _SIGNATURE.search(start) or (file == path and b'"subject"' in start):
            return True
    return False


def translate(connection: Connection, path: Path, options: ReadOptions) -> Translation:
    patients: dict[str, list[Row]] = {}
    measured = 0
    for file in _files(path) if path.is_dir() else [path]:
        for line, document in _documents(file):
            try:
                for packet in _packets(document):
                    rows = _rows(packet, options.site)
                    if patients.setdefault(rows[0][0], rows) != rows:
                        raise ValueError(f"another phenopacket has the id {quoted(rows[0][0])}")
                    measured += bool(packet.get("measurements"))
            except ValueError as error:
                raise InputError(f"{file}, line {line}: {error}.") from error
            except (KeyError, TypeError, AttributeError) as error:
                raise InputError(
                    f"{file}, line {line}: this is not laid out as a phenopacket ({error!r})."
                ) from error
    if not patients:
        raise InputError(f"{path} holds no phenopacket.")
    columns = zip(*(row for rows in patients.values() for row in rows), strict=True)
    types = pa.string(), pa.timestamp("us"), pa.string(), pa.float64(), pa.string()
    connection.register("phenopackets", pa.table(list(map(pa.array, columns, types)), _COLUMNS))
    note = f"Phenopackets whose measurements were not read: {measured:,}. Give them as HPO terms."
    return Translation("phenopackets", notes=(note,) if measured else ())


def _files(path: Path) -> list[Path]:
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [
        file
        for file in found
        if file.suffix.lower() in _SUFFIXES and not file.name.startswith(".") and file.is_file()
    ]


def _documents(file: Path) -> Iterator[tuple[int, Any]]:
    """Each JSON value in a file, with the line on which it starts."""
    if file.stat().st_size > _MOST_BYTES:
        raise InputError(f"{file} is over {_MOST_BYTES:,} bytes. Split it into a folder of files.")
    decoder, gap = json.JSONDecoder(), re.compile(r"\S")
    try:
        with open_text(file) as stream:
            text = stream.read()
        line, start, end = 1, 0, 0
        while following := gap.search(text, end):
            line += text.count("\n", start, following.start())
            start = following.start()
            document, end = decoder.raw_decode(text, start)
            yield line, document
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} cannot be read as JSON: {error}.") from error


def _packets(document: Any) -> list[Any]:
    """The phenopackets in a list, a Cohort or a Family, or else the one that it is."""
    if isinstance(document, list):
        return document
    if "proband" in document:
        proband = document["proband"]
        family = proband.get("id") or document.get("id")
        members = [({"id": family} | proband), *document.get("relatives", [])]
        return [
            member | {"id": member.get("id") or f"{family} relative {number}"}
            for number, member in enumerate(members)
        ]
    return list(document.get("members", [document]))


def _field(message: Any, name: str) -> Any:
    """Protobuf's JSON allows a field's name in camel case or with underscores."""
    return message.get(name, message.get(re.sub("([A-Z])", r"_\1", name).lower()))


def _rows(packet: Any, site: Site) -> list[Row]:
    if not isinstance(packet.get("id"), str | int) or not str(packet["id"]).strip():
        raise ValueError("a phenopacket has no id")
    subject_id, subject = str(packet["id"]).strip(), packet.get("subject") or {}
    features = _field(packet, "phenotypicFeatures") or []
    if not (subject or features) and _field(packet, "metaData") is None:
        raise ValueError("this has no subject, phenotypicFeatures or metaData")
    terms = [term for feature in features if _is_observed(feature) for term in _terms(feature)]
    rows: list[Row] = [(subject_id, None, term, None, None) for term in terms or [_ANY_TERM]]
    denied = (_terms(feature)[-1] for feature in features if not _is_observed(feature))
    rows += [(subject_id, None, term, None, "excluded") for term in denied]
    for measurement in packet.get("measurements") or ():
        if test := find_variable(str((measurement.get("assay") or {}).get("id")), site):
            text = f"{test.code} among the measurements. Give what it showed as an HPO term."
            rows.append((subject_id, None, UNREAD, None, text))
    written = str(subject.get("sex") or "UNKNOWN_SEX")
    if sex := _SEXES.get(written, written):
        rows.append((subject_id, None, "sex", None, sex))
    if (age := _age(subject)) is not None:
        rows.append((subject_id, None, "age", age, None))
    return rows


def _terms(feature: Any) -> list[str]:
    """Its term, and then that of its recurrence if it has the modifier Recurrent."""
    term = str(feature["type"]["id"])
    recurs = any(modifier.get("id") == _RECURRENT for modifier in feature.get("modifiers") or ())
    return [term, RECURRENCES[term]] if recurs and term in RECURRENCES else [term]


def _is_observed(feature: Any) -> bool:
    excluded = feature.get("excluded", feature.get("negated"))  # `negated` in schema 1
    if str(excluded).lower() not in ("true", "false", "none"):
        raise ValueError(f"excluded must be true or false, not {quoted(str(excluded))}")
    return str(excluded).lower() != "true"


def _age(subject: Any) -> float | None:
    """In years, at the last encounter."""
    when = _field(subject, "timeAtLastEncounter") or {}
    span = _field(when, "ageRange") or _field(subject, "ageRangeAtCollection") or {}
    if age := when.get("age") or _field(subject, "ageAtCollection") or span.get("start"):
        duration = str(age["age"] if "age" in age else age["iso8601duration"])  # versions 1 and 2
        match = re.fullmatch(r"P((?:\d+(?:\.\d+)?[YMWD])*)(?:T[\d.HMS]+)?", duration.upper())
        if not match:
            raise ValueError(f"the age {quoted(duration)} is not a duration such as P3Y6M")
        parts = re.findall(r"([\d.]+)(\w)", match[1])
        return sum(float(number) * _YEARS_IN[unit] for number, unit in parts)
    if when.get("timestamp") and (born := _field(subject, "dateOfBirth")):
        first, last = (datetime.fromisoformat(text).date() for text in (born, when["timestamp"]))
        return (last - first).days * _YEARS_IN["D"]
    return 0.0 if _field(when, "gestationalAge") else None
