"""A user's own prescribing policy or forecaster, entered beside febris's.

Each is shown only what was known at the decision, so it cannot profit from the future.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np
from numpy.typing import ArrayLike

from febris.errors import InputError
from febris.events.record import Record
from febris.events.vocabulary.drugs import antibiotics
from febris.sepsis.evaluation.windows import Windows
from febris.sepsis.forecaster import Regimen
from febris.sepsis.formulary.drugs import Formulary
from febris.sepsis.timeline import HORIZON, OUTCOMES, Floats, Timeline

Policy = Callable[[Record, datetime], Iterable[str] | None]  # gives drug codes
RivalForecaster = Callable[[Timeline, Regimen], ArrayLike]  # gives [hour ahead, outcome]


def check_names(names: Iterable[str], taken: Collection[str]) -> None:
    for name in names:
        if name in taken:
            raise InputError(f"A rival cannot be named '{name}', which the report uses already.")


def prescribed(name: str, policy: Policy, record: Record, at: datetime) -> Regimen:
    answer = policy(record.known_at(at), at) or ()
    drugs = [answer] if isinstance(answer, str) else list(answer)
    if unknown := [drug for drug in drugs if drug not in antibiotics(record.site)]:
        raise InputError(f"The policy '{name}' gave '{unknown[0]}', which is no drug's code.")
    return Formulary.of(record.site).in_order(drugs)


def rival_means(
    name: str,
    forecaster: RivalForecaster,
    timelines: Sequence[Timeline],
    windows: Windows,
    regimens: Sequence[Regimen],
) -> Floats:
    """By [window, hour ahead, outcome]."""
    means = np.empty_like(windows.charted)
    for mean, stay, hour, regimen in zip(
        means, windows.stay, windows.hour, windows.regimen, strict=True
    ):
        known = timelines[stay].until(hour)
        # An outcome is dated by its sample, so the last few may not have been reported yet.
        known = replace(known, outcomes=known.inputs[:, : len(OUTCOMES)])
        answer = np.asarray(forecaster(known, regimens[regimen]), np.float32)
        if answer.shape != mean.shape:
            raise InputError(
                f"The forecaster '{name}' gave an array of shape {answer.shape}. It must have "
                f"{HORIZON} rows, and a column for each of {', '.join(OUTCOMES)}."
            )
        mean[:] = answer
    return means
