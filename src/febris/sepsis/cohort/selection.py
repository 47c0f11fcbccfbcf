"""The paper's choice of variables: measured in half the patients, and correlated with SOFA."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from febris.events.vocabulary.variables import variables
from febris.io.database import Connection, load_sql, text_list
from febris.sepsis.cohort.split import split_subjects
from febris.sepsis.patient.sofa import ORGAN_CODES
from febris.sepsis.timeline import OUTCOMES
from febris.site import Site
from febris.sources.table_files import file_list

BIN_HOURS = 12
BINS = 10
LEAST_SHARE = 0.5
LEAST_CORRELATION = 0.3
# The paper names no minimum, but in a bin of a few stays anything passes by chance.
_LEAST_STAYS = 10
_LEAST_SHARE_OF_STAYS = 0.1
# Neither labs nor vital signs: the score itself, a volume since the row before, and settings.
_NOT_CANDIDATES = ("sofa", "urine_output", "fio2", "oxygen_flow", *ORGAN_CODES["cns"])


@dataclass(frozen=True)
class Candidate:
    code: str
    label: str
    share: float  # of the training patients, with at least one value
    correlations: tuple[float | None, ...]  # Spearman's with SOFA by bin; None with too few stays
    selected: bool


@dataclass(frozen=True)
class Selection:
    """The rule's verdict on every lab and vital. `applied` says whether the cohort follows it."""

    applied: bool
    patients: int
    bin_hours: int
    candidates: tuple[Candidate, ...]

    @property
    def variables(self) -> tuple[str, ...]:
        """The outcomes, which are always inputs, and then whatever was selected."""
        selected = (candidate.code for candidate in self.candidates if candidate.selected)
        return (*OUTCOMES, *(code for code in selected if code not in OUTCOMES))


def choose_variables(
    connection: Connection, timelines: Path, site: Site, seed: int, applied: bool
) -> Selection:
    """From the relation `events`, on the patients that training with this seed learns from."""
    connection.execute(f"CREATE TEMP VIEW grid AS FROM read_parquet({file_list([timelines])})")
    subjects = connection.sql("SELECT DISTINCT subject_id FROM grid").fetchall()
    training, _, _ = split_subjects((subject for (subject,) in subjects), seed)
    connection.register("training", pa.table({"subject_id": pa.array(training, pa.string())}))
    select = load_sql(
        "sepsis/cohort/sql/selection",
        bin_hours=BIN_HOURS,
        bins=BINS,
        least_stays=_LEAST_STAYS,
        least_share=_LEAST_SHARE_OF_STAYS,
        excluded=text_list(_NOT_CANDIDATES),
    )
    labels = {code: variable.label for code, variable in variables(site).items()}
    candidates = []
    for code, patients, by_bin in connection.sql(select).fetchall():
        correlations = tuple((by_bin or {}).get(place) for place in range(BINS))
        share = patients / len(training)
        is_correlated = any(abs(value or 0) > LEAST_CORRELATION for value in correlations)
        label = labels.get(code, code.removeprefix("other:"))
        candidates.append(
            Candidate(code, label, share, correlations, share >= LEAST_SHARE and is_correlated)
        )
    return Selection(applied, len(training), BIN_HOURS, tuple(candidates))
