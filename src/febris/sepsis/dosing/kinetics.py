"""A drug's level in two compartments, and the Bayesian fit of a model to measured levels."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from febris.sepsis.patient.chart import Numbers

_NUDGE = 1e-4
_CLOSE_ENOUGH = 0.02  # A step this small is taken along the slopes, and is the last.
_MOST_STEPS = 30


def levels_after(hours: Numbers, rates: Numbers, parameters: Sequence[Numbers | float]) -> Numbers:
    """The level at the end of each step, by [patient, step], starting from no drug.

    A step lasts `hours`, with an infusion of `rates` mg/h. The parameters are the clearance, the
    central and the peripheral volume, and the flow between them, each by [patient, step] or less.
    """
    clearance, central, peripheral, flow = parameters
    out, back, loss = flow / central, flow / peripheral, clearance / central
    half = (out + back + loss) / 2
    root = np.sqrt(half * half - back * loss)
    slow, fast = np.exp((root - half) * hours), np.exp(-(root + half) * hours)
    even, odd = (slow + fast) / 2, (slow - fast) / (2 * root)
    # Each step moves the two amounts exactly, towards those at which its rate would hold them.
    step = np.zeros((*even.shape, 3, 3))
    lean = odd * (half - back)
    step[..., 0, 0], step[..., 1, 1], step[..., 2, 2] = even - lean, even + lean, 1
    step[..., 0, 1], step[..., 1, 0] = odd * back, odd * out
    held = rates / loss
    step[..., 0, 2] = held * (1 - step[..., 0, 0] - step[..., 1, 0])
    step[..., 1, 2] = held * ((1 - step[..., 1, 1]) * out / back - step[..., 1, 0])
    reach = 1
    while reach < len(hours):  # Compose all steps up to each one, doubling the reach.
        step[:, reach:] = step[:, reach:] @ step[:, :-reach]
        reach *= 2
    levels: Numbers = step[..., 0, 2] / central
    return levels


class Fit(NamedTuple):
    """The most probable log deviations from the population, and their covariance."""

    deviations: Numbers
    covariance: Numbers
    predicted: Numbers
    slopes: Numbers  # of each prediction in each deviation


def fit(
    predict: Callable[[Numbers], Numbers],
    measured: Numbers,
    prior: Numbers,
    variance_of: Callable[[Numbers], Numbers],
) -> Fit:
    """The maximum a posteriori estimate, by Gauss-Newton steps, with Laplace's covariance.

    `predict` takes deviations by [patient, parameter] and gives predictions by [patient, time], the
    first of which are of `measured`. `prior` is the deviations' covariance in the population, and
    `variance_of` gives the measurements' variance at their predicted values.
    """
    count, precision = len(measured), np.linalg.inv(prior)
    deviations, nudges = np.zeros(len(prior)), _NUDGE * np.eye(len(prior) + 1, len(prior), -1)
    for steps in range(_MOST_STEPS):
        predictions = predict(deviations + nudges)
        predicted, slopes = predictions[0], (predictions[1:] - predictions[0]).T / _NUDGE
        weighted = slopes[:count].T / variance_of(predicted[:count])
        covariance = np.linalg.inv(precision + weighted @ slopes[:count])
        move = covariance @ (weighted @ (measured - predicted[:count]) - precision @ deviations)
        if (size := abs(move).max()) < _CLOSE_ENOUGH:
            return Fit(deviations + move, covariance, predicted + slopes @ move, slopes)
        # Shorter steps keep a level that is far off from throwing the search about.
        deviations = deviations + move * min(1, 0.7 / size) * (1 if steps < 8 else 0.5)
    return Fit(deviations, covariance, predicted, slopes)
