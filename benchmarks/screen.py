"""`immune screen` on made-up claims, beside a bare DuckDB group-by of the same file."""

import tempfile
from pathlib import Path

import simple_icd_10_cm as icd10

from benchmarks.capped import under_cap
from benchmarks.tables import table
from febris.immune import Network
from febris.immune.codes import written
from febris.io.database import connect, literal

CODES_PER_PATIENT = 20
_DECK = 20_000
_BARE = """
import sys
from febris.io.database import connect, literal
with connect() as connection:
    connection.sql(f'''SELECT count(*), sum(codes), min(latest) FROM (
        SELECT count(code) AS codes, max(time) AS latest FROM {literal(sys.argv[1])}
        GROUP BY subject_id)''').fetchall()
"""


def deck() -> list[str]:
    """Codes to draw from: each finding's at twice its rate in controls, and 5,000 others."""
    cards = []
    for finding in Network.load().findings.values():
        if codes := [written(c) for c in finding.included if c.startswith("ICD10")]:
            copies = max(1, round(2 * finding.without_disease * _DECK / CODES_PER_PATIENT))
            cards += [codes[copy % len(codes)] for copy in range(copies)]
    injuries = [code for code in icd10.get_all_codes() if code[0] == "S" and icd10.is_leaf(code)]
    return cards + [injuries[n % 5000 * 6] for n in range(_DECK - len(cards))]


def write_claims(path: Path, patients: int, by_patient: bool) -> None:
    """Three years of codes for each patient."""
    patient = f"i // {CODES_PER_PATIENT}" if by_patient else f"i * 7919 % {patients}"
    with connect() as connection:
        connection.execute("SET preserve_insertion_order = false")
        connection.execute(
            f"""COPY (
                SELECT 'P' || ({patient}) AS subject_id,
                    TIMESTAMP '2027-01-01' + to_days((hash(i, 1) % 1095)::INT) AS time,
                    list_extract($deck, 1 + (hash(i) % {_DECK})::INT) AS code
                FROM range({patients * CODES_PER_PATIENT}) AS numbers(i)
            ) TO {literal(path)}""",
            {"deck": deck()},
        )


def run(quick: bool) -> str:
    rows = []
    for by_patient in (False, True):
        for patients in (2_000, 20_000) if quick else (500_000, 5_000_000):
            with tempfile.TemporaryDirectory() as scratch:
                claims, out = Path(scratch) / "claims.parquet", Path(scratch) / "risks.parquet"
                write_claims(claims, patients, by_patient)
                bare, _ = under_cap("-c", _BARE, claims, cap=None)
                seconds, peak = under_cap("-m", "febris", "immune", "screen", claims, "--out", out)
                with connect() as connection:
                    assert len(connection.read_parquet(str(out))) == patients
            sizes = f"{patients:,}", f"{patients * CODES_PER_PATIENT:,}"
            figures = f"{seconds:.1f}", f"{bare:.1f}", f"{seconds / bare:.1f}", f"{peak:.2f}"
            rows.append(["by patient" if by_patient else "shuffled", *sizes, *figures])
    header = ["row order", "patients", "codes", "screen, s", "bare group-by, s", "ratio", "peak GB"]
    return (
        "Simulated claims in Parquet, under a 4 GB cap. The bare group-by counts each patient's "
        "codes and finds their last date, with no cap.\n\n" + table(header, rows)
    )
