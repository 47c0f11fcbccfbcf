"""MIMIC-IV 2.2 and 3.x, as downloaded or as Parquet. Each table is read once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from febris.events.options import ReadOptions
from febris.events.vocabulary.drugs import antibiotics, is_antibacterial, medications, split_names
from febris.events.vocabulary.text_values import form_of, route_of
from febris.io.database import Connection, literal
from febris.sources.relational import Workbench
from febris.sources.table_files import find_table
from febris.sources.translation import Translation

_STEPS = ("patients", "labs", "chart", "stays", "support", "urine", "microbiology", "antibiotics")
_INTERMEDIATE = {"gas_specimen", "irrigant_in", "irrigant_out"}  # Items that become no event.


@dataclass(frozen=True)
class MimicItem:
    itemid: int
    table: Literal["labevents", "chartevents", "outputevents", "inputevents", "procedureevents"]
    code: str
    label: str = ""
    unit: str | None = None


def matches(path: Path) -> bool:
    companions = ("icustays", "labevents", "diagnoses_icd")
    return bool(find_table(path, "patients")) and any(find_table(path, name) for name in companions)


def translate(connection: Connection, path: Path, options: ReadOptions) -> Translation:
    bench = Workbench(connection, options, "mimic_iv")
    bench.expose_tables(path)
    return translate_views(bench)


def translate_views(bench: Workbench) -> Translation:
    """Translate the tables that the workbench has exposed."""
    bench.dictionary("mimic_items", MimicItem)
    bench.define_ventilation_spells()
    bench.run("items")
    lists = bench.connection.sql(bench.sql("item_lists"))
    ids = {name: ids or "NULL" for name, ids in zip(lists.columns, *lists.fetchall(), strict=True)}
    _name_drugs(bench)
    bench.run("inputs", *_STEPS, "events", **ids)
    items = bench.site.table("mimic_items", MimicItem)
    supplied = {item.code for item in items if item.table not in bench.missing_tables}
    bench.absent |= {item.code for item in items} - supplied - _INTERMEDIATE
    return bench.translation()


def _name_drugs(bench: Workbench) -> None:
    """Read each distinct drug name and route once, by the dictionaries that all sources share."""
    site, names = bench.site, "FROM mimic_drug_names"
    drugs = {**antibiotics(site), **(medications(site) if bench.wants_medications else {})}
    any_drug = literal("|".join(drug.pattern for drug in drugs.values()))
    bench.run("drug_rows", any_drug=any_drug, not_given=literal(form_of("not_given", site).pattern))
    bench.lookup("mimic_drug_codes", names, bench.drug_code)
    antibacterials = ([code] for code in antibiotics(site) if is_antibacterial(code, site))
    bench.table("mimic_antibacterials", ["code"], antibacterials)
    bench.lookup(
        "mimic_drug_routes", names, lambda name: route_of(split_names(name, site)[1], site)
    )
    # A route that is given but is not known to be systemic, such as DIALYS, is not.
    ways = "SELECT way FROM mimic_order_rows"
    bench.lookup("mimic_routes", ways, lambda way: route_of(way, site) or "local")
