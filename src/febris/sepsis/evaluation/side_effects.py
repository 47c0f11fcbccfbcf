"""The paper's side-effect comparison: the same patients forecast under each single drug."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from febris.sepsis.evaluation.bootstrap import FEWEST_PATIENTS, Indices, Json, mean_of, plain
from febris.sepsis.evaluation.windows import Windows
from febris.sepsis.forecaster import Forecaster
from febris.sepsis.timeline import OUTCOMES, Floats, Timeline

PERCENTILES = (10, 25, 50, 75, 90)
_MOST_DRUGS = 3  # Each pair takes a row of plots.


def side_effects(model: Forecaster, timelines: Sequence[Timeline], seed: int) -> Json:
    """Groups go by the first treatment. The paper also drops whoever had another drug later, but
    that selects on the future."""
    drugs = _commonest_alone(model)
    starts = Windows.of(timelines, model.layout, [(drug,) for drug in drugs], first_only=True)
    first_hour = np.array([each.treatment[1:].any(axis=1).argmax() for each in timelines])
    starts = starts[starts.hour == first_hour[starts.stay]]
    starts = starts[np.unique(starts.patient, return_index=True)[1]]
    groups = [np.flatnonzero(starts.regimen == index) for index in range(len(drugs))]
    drawn = equal_groups(groups, seed)
    sample = starts[np.concatenate(drawn)]
    return {
        "groups": [
            {"drug": drug, "patients": len(group), "sampled": len(kept)}
            for drug, group, kept in zip(drugs, groups, drawn, strict=True)
        ],
        "percentiles": list(PERCENTILES),
        "contrasts": _contrasts(model, timelines, sample, seed) if len(sample) else [],
    }


def _commonest_alone(model: Forecaster) -> list[str]:
    patients, drugs = model.provenance.regimen_patients, model.layout.drugs
    commonest = sorted(drugs, key=lambda drug: -patients.get(drug, 0))[:_MOST_DRUGS]
    return [drug for drug in drugs if drug in commonest]


def equal_groups(groups: Sequence[Indices], seed: int) -> list[Indices]:
    """Draw the smallest group's size from each, without replacement; tiny groups are left out."""
    generator = np.random.default_rng(seed)
    size = min((len(group) for group in groups if len(group) >= FEWEST_PATIENTS), default=0)
    return [generator.permutation(group)[: size if len(group) >= size else 0] for group in groups]


def _contrasts(
    model: Forecaster, timelines: Sequence[Timeline], sample: Windows, seed: int
) -> list[Json]:
    trained_on = model.provenance.regimen_patients
    drugs = [drug for drug in _commonest_alone(model) if trained_on.get(drug, 0) >= FEWEST_PATIENTS]
    if len(drugs) < 2:
        return []
    forecast = model.forecast_many(*sample.decisions(timelines), [(drug,) for drug in drugs]).mean
    is_measured = np.any([np.isfinite(each.outcomes).any(axis=0) for each in timelines], axis=0)
    is_measured &= np.isfinite(forecast).all(axis=(0, 1, 2))
    return [
        {"drug": drugs[first], "against": drugs[second], "outcome": outcome}
        | _spread(forecast[:, first, :, index] - forecast[:, second, :, index], sample, seed)
        for first, second in combinations(range(len(drugs)), 2)
        for index, outcome in enumerate(OUTCOMES)
        if outcome != "sofa" and is_measured[index]
    ]


def _spread(difference: Floats, sample: Windows, seed: int) -> Json:
    return {
        "percentiles_by_hour": plain(np.percentile(difference, PERCENTILES, axis=0)),
        "mean_at_horizon": mean_of(sample.patient, difference[:, -1], seed),
    }
