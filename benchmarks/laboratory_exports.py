"""Plain exports with no ICU stay: Stanford's real E. coli, and a large made-up laboratory."""

import csv
import gzip
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from itertools import combinations
from pathlib import Path

import numpy as np

from febris.events import checked_events
from febris.events.options import ReadOptions
from febris.events.record import Record
from febris.events.vocabulary.drugs import antibiotic_code
from febris.sepsis.antibiogram import CoverChance, learn_antibiogram

_STANFORD_DRUGS = (
    *("Ampicillin", "Cefazolin", "Ceftriaxone", "Piperacillin/Tazobactam", "Gentamicin"),
    *("Ciprofloxacin", "Levofloxacin", "Trimethoprim/Sulfamethoxazole", "Nitrofurantoin"),
)
_RODS = "AMP SAM CZO CRO CAZ FEP TZP ETP MEM GEN TOB AMK CIP LVX SXT NIT"
_COCCI = "OXA PEN VAN LNZ DAP CLI ERY TCY SXT LVX GEN RIF"
_PANELS = {
    **dict.fromkeys(["Escherichia coli", "E. coli", "Klebsiella pneumoniae"], _RODS),
    **dict.fromkeys(["Proteus mirabilis", "Enterobacter cloacae", "Serratia marcescens"], _RODS),
    **dict.fromkeys(["Staphylococcus aureus", "Staphylococcus epidermidis"], _COCCI),
    "Pseudomonas aeruginosa": "TZP CAZ FEP MEM IPM ATM CIP LVX GEN TOB AMK",
    "Enterococcus faecalis": "AMP VAN LNZ DAP NIT",
}


def stanford_by_year(data: Path, folder: Path) -> Iterator[tuple[str, CoverChance, float, float]]:
    """For each drug and pair: the chance learned before 2022, the share seen since, and the chance
    that the single drugs' rates would give if their resistances were independent."""
    with gzip.open(data / "microbiology/armd/ecoli_first_isolates.csv.gz", "rt") as file:
        rows = list(csv.DictReader(file))
    is_active = np.array([[float(row[drug]) == 1 for drug in _STANFORD_DRUGS] for row in rows])
    with (export := folder / "stanford.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["patient", "date", "specimen", "organism", *_STANFORD_DRUGS])
        for row, results in zip(rows, np.where(is_active, "S", "R"), strict=True):
            writer.writerow([row["anon_id"], row["Date"][:10], "urine", "E. coli", *results])
    antibiogram = learn_antibiogram(export, before=(split := datetime(2022, 1, 1)))
    grown = {"subject_id": "1", "time": split, "code": "culture", "specimen": "urine"}
    events = checked_events([grown | {"organism": "Escherichia coli"}], ReadOptions())
    cover = antibiogram.for_patient(Record.from_events(events), split)
    later = is_active[[int(row["Year"]) >= split.year for row in rows]]
    codes, columns = (
        [antibiotic_code(drug) for drug in _STANFORD_DRUGS],
        range(len(_STANFORD_DRUGS)),
    )
    for chosen in (*combinations(columns, 1), *combinations(columns, 2)):
        drugs = [codes[column] for column in chosen]
        apart = 1 - np.prod([1 - cover.chance_of([drug]) for drug in drugs])
        yield " + ".join(drugs), cover.of(drugs), later[:, chosen].any(axis=1).mean(), apart


def write_large_export(path: Path, rows: int) -> int:
    """One row a result. Patients come back, and few antibiograms are alike. Gives the rows."""
    rng, written, patients = np.random.default_rng(0), 0, max(rows // 25, 1)
    organisms, specimens = list(_PANELS), ("urine", "urine", "blood", "sputum", "tissue")
    with path.open("w") as file:
        file.write("patient,collected,specimen,organism,antibiotic,result\n")
        while written < rows:
            patient, day, specimen, organism = rng.integers((patients, 1800, 5, len(organisms)))
            when, name = date(2030, 1, 1) + timedelta(int(day)), organisms[organism]
            drugs, lean = _PANELS[name].split(), rng.normal()
            for drug, score, skip in zip(
                drugs, rng.normal(lean, 1, len(drugs)), rng.random(len(drugs)), strict=True
            ):
                if skip > 0.05:
                    result = "R" if score > 1.6 else "S"
                    file.write(f"{patient},{when},{specimens[specimen]},{name},{drug},{result}\n")
                    written += 1
    return written
