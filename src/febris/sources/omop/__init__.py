"""The OMOP Common Data Model, 5.3 or 5.4, exported as CSV or Parquet."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from febris.events.options import ReadOptions
from febris.events.schema import Kind
from febris.events.vocabulary.drugs import antibiotics
from febris.events.vocabulary.units import conversion
from febris.events.vocabulary.variables import folded, variables, variables_by_name
from febris.io.database import Connection, literal
from febris.io.typed import listed
from febris.sources.loinc_names import BLOOD_TEST, analyte_named
from febris.sources.relational import Workbench
from febris.sources.table_files import find_table
from febris.sources.translation import Translation
from febris.text.results import is_gene_test, names_organism, result_of

_CLINICAL_TABLES = ("measurement", "condition_occurrence", "drug_exposure", "visit_occurrence")
# Their column `snomed` lists the concepts that count for something, and so whose descendants count.
_TABLES_OF_SNOMED = ("immune_snomed", "infections", "states")
# What sites add to the name of a blood test that they could not map, folded.
_PADDINGS = ("{}lvl", "{}level", "{}serum", "serum{}", "{}plasma", "{}blood", "{}poc", "poc{}")
_ORGANISM_LABELS = ("organism", "organism1", "organism2", "organism3", "isolate")
# How databases and R write an empty cell.
_BLANKS = r"['', 'NULL', 'NA', '\N']"


_Role = Literal[
    "measurement", "gas", "answer", "unit", "operator", "sex", "visit", "route", "antibiotic",
    "infusion", "support", "culture", "specimen", "allergy", "diagnosis", "ventilator", "billing",
]  # fmt: skip


@dataclass(frozen=True)
class OmopConcept:
    concept_id: int
    role: _Role
    name: str | None = None
    code: str | None = None
    value: str | None = None


def matches(path: Path) -> bool:
    return any(find_table(path, name) for name in _CLINICAL_TABLES)


def translate(
    connection: Connection, path: Path, options: ReadOptions, *, is_monitored: bool = False
) -> Translation:
    """`is_monitored` says that vital signs come straight from monitors, and are to be thinned."""
    bench, site = Workbench(connection, options, "omop"), options.site

    def analyte_code(long_name: str) -> str | None:
        analyte = analyte_named(long_name, site)
        return analyte.code if analyte else None

    def kilograms_in(unit: str) -> str | None:
        found = conversion(variables(site)["weight"], unit, site)
        return str(found.factor) if found else None

    def what_is_named(text: str) -> str | None:
        if is_gene_test(text, site):
            return "gene"
        return "organism" if names_organism(text, site) else None

    bench.expose_tables(path, nullstr=_BLANKS)
    bench.dictionary("omop_concepts", OmopConcept)
    _add_dictionaries(bench)
    bench.run("vocabulary", blood_test=literal(BLOOD_TEST))
    bench.lookup("omop_analytes", "FROM omop_blood_tests", analyte_code)
    bench.run("concepts", "readings")
    readings = "thinned('omop_readings')" if is_monitored else "omop_readings"
    connection.execute(f"CREATE OR REPLACE TEMP TABLE omop_results AS FROM {readings}")
    weights = "SELECT unit FROM omop_results WHERE code = 'weight'"
    bench.lookup("omop_kilograms", weights, kilograms_in)
    bench.lookup("omop_drug_codes", "SELECT names FROM omop_drugs", bench.drug_code)
    bench.routes("SELECT route_name FROM omop_drugs", "SELECT form FROM omop_drugs")
    bench.run("stays", "treatments", "tests")
    cultures = "FROM omop_tests WHERE code = 'culture'"
    bench.lookup("omop_answers", f"SELECT answer {cultures}", lambda a: result_of(a, site).name)
    bench.lookup("omop_named", f"SELECT unnest([answer, test]) {cultures}", what_is_named)
    bench.run("microbiology")
    bench.run("diagnoses", "events", has_ancestors=not bench.value("FROM omop_lacks_ancestors"))
    has_cultures = bench.value(
        "SELECT bool_or(coalesce(specimen, '') NOT LIKE '%(screen)') FROM omop_microbiology"
    )
    definition = "sepsis3" if has_cultures else "antibiotics_only"
    return bench.translation(definition, has_our_units=False)


def _add_dictionaries(bench: Workbench) -> None:
    site = bench.site
    bench.define_ventilation_spells()
    loincs = ((loinc, v.code) for v in variables(site).values() for loinc in v.loinc)
    bench.table("omop_loincs", ["name", "code"], loincs)
    measured = (Kind.MEASUREMENT, Kind.STATIC)
    names = {n: v for n, v in variables_by_name(site).items() if v.kind in measured and v.unit}
    padded = {
        form.format(name): variable
        for name, variable in names.items()
        if variable.fluid == "blood" and not name.startswith("loinc")
        for form in _PADDINGS
    }
    labels: dict[str, tuple[str, str, str | None]] = {
        name: ("measurement", variable.code, None) for name, variable in (padded | names).items()
    }
    for drug in antibiotics(site).values():
        for form in ("{}", "{}mic", "{}susceptibility"):
            labels[form.format(folded(drug.label))] = ("culture", "susceptibility", drug.label)
    labels |= dict.fromkeys(_ORGANISM_LABELS, ("culture", "culture", None))
    columns = ["name", "role", "code", "value"]
    bench.table("omop_labels", columns, ((name, *meaning) for name, meaning in labels.items()))
    tables = _TABLES_OF_SNOMED if Kind.DIAGNOSIS in bench.options.kinds else ()
    rows = ((table, row) for table in tables for row in site.rows(table))
    known = ((table, code) for table, row in rows for code in listed(row["snomed"]))
    bench.table("omop_known_codes", ["known_to", "code"], known)
