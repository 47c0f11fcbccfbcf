"""A made-up children's hospital whose true rates are known, and differ from the shipped ones."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from scipy.special import logsumexp

from febris.immune.codes import written
from febris.immune.network import Network
from febris.immune.rows import Finding
from febris.io.outputs import FileFormat

_TODAY = np.datetime64("2030-01-01")
_RECORD_DAYS = 690
_CODING_SPREAD = 0.6  # of the log of how much more or less often this hospital codes a finding
_DIAGNOSES = {
    "T/CID": "D82.1",
    "PAD": "D83.9",
    "PIRD": "D89.82",
    "PD": "D71.8",
    "AID": "M04.1",
    "CD": "D84.1",
}
# Codes that the network lacks, with their rates in cases and in controls.
_OTHER_CODES = {"J06.9": (0.6, 0.6), "J45.909": (0.1, 0.1), "H10.9": (0.16, 0.08)}
# What an illness brings with it, in any child, and how often. Each is then half as common alone.
_SEVERE = {"R50.9": 0.7, "D64.9": 0.35, "D69.6": 0.3, "D70.8": 0.2, "D72.810": 0.3, "J12": 0.3}
_INFLAMED = {"R50.9": 0.6, "D72.823": 0.15, "R70.0": 0.08}
_COMPANIONS = {
    "sepsis": _SEVERE,
    "meningococcal_disease": _SEVERE | {"A40": 0.8},
    "encapsulated_infection": _SEVERE | {"A40": 0.5},
    "bacterial_meningitis": _INFLAMED | {"A40": 0.4},
    "bone_or_joint_infection": _INFLAMED | {"A40": 0.2},
    "organ_abscess": _INFLAMED | {"A40": 0.3},
    "empyema": _INFLAMED | {"J12": 0.9, "A40": 0.2},
    "pneumonia": _INFLAMED,
    "mononucleosis": {"R50.9": 0.7, "R59": 0.6, "R16.1": 0.4, "D69.6": 0.15, "D70.8": 0.15},
    "immune_thrombocytopenia": {"D69.6": 0.7},
}
# A cancer under treatment, which is as common with an immunodeficiency as without.
_CANCER, _CANCER_RATE, _CANCER_EPISODES = "C91.00", 0.005, 4


def _is_simulated(path: Path) -> bool:
    return "simulated" in pq.read_table(path, columns=["code"])["code"].unique().to_pylist()


_FILE = FileFormat("a simulated hospital", (), _is_simulated, is_private=False)


class Hospital(NamedTuple):
    """The truth, in order of `subject_id`."""

    subject_ids: list[str]
    categories: list[str | None]  # None for a child with no immunodeficiency
    best_scores: NDArray[np.float64]  # log likelihood ratios, from each child's true illnesses


class _Illnesses(NamedTuple):
    """What a child may have: for each, a code, its separate episodes, and its rate by kind."""

    codes: NDArray[np.str_]
    episodes: NDArray[np.int64]
    rates: NDArray[np.float64]  # the last kind of child is the healthy one
    companions: list[dict[str, float]]


def write_hospital(
    path: str | Path,
    patients: int = 2000,
    seed: int = 0,
    *,
    prevalence: float = 0.1,
    diagnosed: float = 0.7,
    hospital: int = 0,
    spread: float = 0.5,
    comorbidity: float = 1.0,
) -> Hospital:
    """Write an events file in Parquet. `hospital` seeds the true rates and `seed` the children.

    The log of each true likelihood ratio lies about `spread` from the shipped one. Children with
    no immunodeficiency are as ill as a hospital's; a `comorbidity` of 0.25 is more like a clinic's.
    """
    network, random = Network.load(), np.random.default_rng(seed)
    shares = np.array([network.shares[name] for name in _DIAGNOSES])
    shares /= shares.sum()
    illnesses = _true_rates(network, shares, spread, np.random.default_rng(hospital))
    illnesses.rates[-1] *= comorbidity
    kinds = random.choice(len(shares) + 1, patients, p=[*(prevalence * shares), 1 - prevalence])
    has = random.random((patients, len(illnesses.codes))) < illnesses.rates[kinds]
    age_days = random.integers(90, 17 * 365, patients)
    subjects = np.char.add("child-", np.char.zfill(np.arange(patients).astype(str), 6))
    known = np.flatnonzero((kinds < len(shares)) & (random.random(patients) < diagnosed))
    diagnoses = np.array([*_DIAGNOSES.values()])[kinds[known]]
    parts = [
        *_visits(subjects, np.minimum(age_days - 20, _RECORD_DAYS), illnesses, has, random),
        _rows(subjects, "simulated", _TODAY - 1),
        _rows(subjects, "birth_date", _TODAY - age_days),
        *(_rows(subjects[known], diagnoses, day) for day in (_TODAY, _TODAY + 21)),
    ]
    with _FILE.replacing(Path(path)) as draft:
        pq.write_table(pa.concat_tables(parts), draft)
    fits = has @ np.log(illnesses.rates).T + ~has @ np.log1p(-illnesses.rates).T
    best = logsumexp(fits[:, :-1], b=shares, axis=1) - fits[:, -1]
    return Hospital(subjects.tolist(), [[*_DIAGNOSES, None][kind] for kind in kinds], best)


def _true_rates(
    network: Network, shares: NDArray[np.float64], spread: float, random: np.random.Generator
) -> _Illnesses:
    """Every finding that ICD-10-CM can show, by a code of its own or by repeats of another's."""
    rows: list[tuple[str, int, list[float], dict[str, float]]] = [
        (code, 1, [*np.full(len(shares), ill), well], {})
        for code, (ill, well) in _OTHER_CODES.items()
    ]
    rows.append((_CANCER, _CANCER_EPISODES, [*np.full(len(shares) + 1, _CANCER_RATE)], _SEVERE))
    brought = {code for companions in _COMPANIONS.values() for code in companions}
    for finding in network.findings.values():
        code, episodes = _first_code(finding), 1
        # These records span two years, so they have no grade that counts a whole life.
        if not code and finding.episodes > 1 and not finding.lasting:
            code, episodes = _first_code(network.findings[finding.repeats[0]]), finding.episodes
        if code:
            coding, ratio = random.lognormal(0, [_CODING_SPREAD, spread])
            weights = np.array([finding.categories.get(name, 1.0) for name in _DIAGNOSES])
            ill = finding.with_disease * ratio * weights / (weights @ shares)
            if episodes == 1 and code in brought:
                coding /= 2
            rates = [*(coding * ill), coding * finding.without_disease]
            rows.append((code, episodes, rates, _COMPANIONS.get(finding.name, {})))
    codes, counts, by_kind, companions = zip(*rows, strict=True)
    capped = np.minimum(np.array(by_kind).T, 0.9)
    return _Illnesses(np.array(codes), np.array(counts), capped, list(companions))


def _first_code(finding: Finding) -> str | None:
    return next((written(c) for c in finding.included if c.startswith("ICD10")), None)


def _visits(
    subjects: NDArray[np.str_],
    record_days: NDArray[np.int64],
    illnesses: _Illnesses,
    has: NDArray[np.bool_],
    random: np.random.Generator,
) -> Iterator[pa.Table]:
    """Episodes are spread evenly over the record. Half of them are coded again a week later."""
    patient, illness = np.nonzero(has)
    phase, episodes = random.random(len(patient)), illnesses.episodes[illness]
    for episode in range(illnesses.episodes.max()):
        days = _TODAY - 10 - (record_days[patient] * (episode + phase) / episodes).astype(int)
        for later, chance in ((0, 1), (7, 0.5)):
            seen = (episode < episodes) & (random.random(len(patient)) < chance)
            yield _rows(subjects[patient[seen]], illnesses.codes[illness[seen]], days[seen] + later)
        for place, companions in enumerate(illnesses.companions):
            for code, chance in companions.items():
                ill = np.flatnonzero((illness == place) & (episode < episodes))
                ill = ill[random.random(len(ill)) < chance]
                yield _rows(
                    subjects[patient[ill]], code, days[ill] + random.integers(4, size=len(ill))
                )


def _rows(subjects: NDArray[np.str_], codes: Any, days: Any) -> pa.Table:
    times = np.broadcast_to(days, subjects.shape).astype("datetime64[us]")
    return pa.table({"subject_id": subjects, "time": times, "code": np.full(subjects.shape, codes)})
