"""The Medical Event Data Standard: MIMIC-IV's codes, standard vocabularies, or febris's own."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from febris.events.options import ReadOptions
from febris.events.schema import Kind
from febris.events.vocabulary.drugs import antibiotic_code, medication_code
from febris.events.vocabulary.lookup import find_code
from febris.events.vocabulary.text_values import route_in_name
from febris.io.database import Connection
from febris.io.outputs import FolderFormat
from febris.io.typed import Pattern
from febris.site import Site
from febris.sources import mimic_iv
from febris.sources.loinc_names import analyte_named
from febris.sources.relational import Workbench
from febris.sources.table_files import parts
from febris.sources.translation import Translation

FOLDER = FolderFormat("meds", "febris.json")  # as `febris convert` writes it
_MIMIC_EVENTS = ("labevents", "chartevents", "outputevents", "inputevents", "procedureevents")
_MIMIC_VIEWS = (*_MIMIC_EVENTS, "prescriptions", "emar", "d_items")
_DRUG_SYSTEMS = re.compile(r"(?i)(rxnorm( extension)?|ndc|atc)/")
_NO_CULTURES = "There are no cultures, so antibiotics alone make a suspected infection."


class MedsMeaning(NamedTuple):
    code: str
    kind: Kind
    unit: str | None = None
    text: str | None = None  # a value that the code itself holds, or for an antibiotic its route


@dataclass(frozen=True)
class MedsPattern:
    pattern: Pattern
    code: str = ""  # empty for what is to be passed over; these three may use the pattern's groups
    unit: str = ""
    text: str = ""
    mimic: Literal["yes", "no"] = "no"  # whether it also holds for MIMIC-IV's conversion


def matches(path: Path) -> bool:
    data = path / "data"
    if not data.is_dir():
        return False
    # Shards are numbered, which tells them from another database's tables in a folder `data`.
    shards = [file for file in parts(data) if file.suffix == ".parquet"]
    return bool(shards) and ((path / "metadata").is_dir() or all(s.stem.isdigit() for s in shards))


def translate(connection: Connection, path: Path, options: ReadOptions) -> Translation:
    bench = Workbench(connection, options, "meds")
    bench.expose_tables(path)
    bench.dictionary("mimic_items", mimic_iv.MimicItem)
    bench.run("codes")
    is_mimic = bench.value("SELECT count(*) > 0 FROM meds_codes WHERE is_mimic_item")
    kinds = _name_codes(bench, is_mimic)
    is_ours = FOLDER.matches(path)
    connection.execute(f"SET VARIABLE meds_is_ours = {is_ours}")
    bench.run("events")
    if is_ours:
        manifest = FOLDER.read(path)
        absent, definition = frozenset(manifest["absent"]), manifest["sepsis_definition"]
        return Translation("meds_events", (), absent, definition, has_our_units=True)
    source = _with_mimic(bench) if is_mimic else Translation("meds_events")
    if Kind.MICROBIOLOGY in kinds or Kind.MICROBIOLOGY not in options.kinds:
        return source
    absent = frozenset({"culture", "susceptibility"})
    notes = (*source.notes, _NO_CULTURES)
    return replace(source, notes=notes, absent=absent, sepsis_definition="antibiotics_only")


def _name_codes(bench: Workbench, is_mimic: bool) -> set[Kind]:
    """Make `meds_meanings`, of what each distinct code stands for. Gives the kinds found."""
    kinds, rows = set(), list[tuple[str | None, ...]]()
    listed = bench.connection.sql("SELECT code, description, parent_codes FROM meds_codes")
    for code, description, parents in listed.fetchall():
        meaning = _meaning(
            code, description or "", [*filter(None, parents or ())], is_mimic, bench.site
        )
        if meaning and meaning.kind in bench.options.kinds:
            kinds.add(meaning.kind)
            rows.append((code, *meaning))
        elif not (meaning or is_mimic):  # It is passed on, to be counted as unknown.
            rows.append((code, code, None, None, None))
    bench.table("meds_meanings", ["written", *MedsMeaning._fields], rows)
    return kinds


def _meaning(
    code: str, description: str, parents: list[str], is_mimic: bool, site: Site
) -> MedsMeaning | None:
    """By the code itself, by the first rule that fits it, or else by its parents."""
    if not is_mimic and (meaning := _known(code, site)):
        return meaning
    unit = None
    for rule in site.table("meds_patterns", MedsPattern):
        if (rule.mimic == "yes" or not is_mimic) and (match := rule.pattern.fullmatch(code)):
            if not rule.code:
                return None
            unit = match.expand(rule.unit) or None
            if meaning := _known(match.expand(rule.code), site, unit, match.expand(rule.text)):
                return meaning
            break
    if is_mimic:
        return None
    # A product's code is in no dictionary of ours, but its description names its ingredients.
    is_drug = any(map(_DRUG_SYSTEMS.match, (code, *parents)))
    if is_drug and (drug := antibiotic_code(description, site)):
        return MedsMeaning(drug, Kind.ANTIBIOTIC, text=route_in_name(description, site))
    if is_drug and (drug := medication_code(description, site)):
        return MedsMeaning(drug, Kind.MEDICATION, text=route_in_name(description, site))
    # A parent in any other system is more likely to be in a table of ours.
    for parent in sorted(parents, key=lambda parent: "snomed" in parent.lower()):
        if meaning := _known(parent, site, unit):
            return meaning
    analyte = analyte_named(description, site)
    return analyte and MedsMeaning(analyte.code, Kind.MEASUREMENT, unit or analyte.unit)


def _known(name: str, site: Site, unit: str | None = None, text: str = "") -> MedsMeaning | None:
    found = find_code(name, site) or find_code(name.replace("/", ":", 1), site)
    return found and MedsMeaning(
        found.variable.code, found.variable.kind, unit, text or found.route
    )


def _with_mimic(bench: Workbench) -> Translation:
    """Put MIMIC-IV's rows back in the shape of its tables, so that one translation serves both."""
    site, descriptions = bench.site, "SELECT description FROM meds_codes WHERE part = 'INFUSION'"
    bench.lookup("meds_antibiotics", descriptions, lambda name: antibiotic_code(name, site))
    bench.run("mimic")
    mimic = Workbench(bench.connection, bench.options, "mimic_iv")
    mimic.expose_relations({name: f"meds_{name}" for name in _MIMIC_VIEWS})
    source = mimic_iv.translate_views(mimic)
    bench.view("meds_mimic_events", f"FROM meds_events UNION ALL BY NAME FROM {source.relation}")
    return replace(source, relation="meds_mimic_events")
