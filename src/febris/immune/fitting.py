"""The paper's procedure on a site's own records."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

from scipy.stats import fisher_exact

from febris.display.console import warn
from febris.display.prose import counted
from febris.errors import InputError
from febris.events.options import ReadOptions
from febris.immune.codes import written
from febris.immune.network import Network, check_shares
from febris.immune.network_file import JSON_FILE
from febris.immune.population.cohort import WINDOWS, Cohort, LabelledChild
from febris.immune.population.learning import fitted_network
from febris.immune.population.profiles import open_population
from febris.sources import Records, path_of

_ENOUGH_CASES = 30
_MOST_LACKING, _FEWEST_CASES = 20, 5  # codes that are listed as lacking, and the cases with each


class FittedNetwork(NamedTuple):
    network: Network
    report: dict[str, Any]  # as it is stored in the network's file


def fit(
    source: Records,
    out: str | Path,
    *,
    network: Network | None = None,
    options: ReadOptions | None = None,
    window: str = WINDOWS[0],
    shrink: bool = True,
    labels: str | Path | None = None,
    workload: float | None = None,
    sensitivity: float | None = None,
    spark: str | None = None,
) -> FittedNetwork:
    """Learn from the records, starting at `network` or the shipped one, and write it to `out`.

    The risk is calibrated at the network's prior. `labels` is a table of labels or reviews.
    """
    out, base, options = Path(out), network or Network.load(), options or ReadOptions()
    if workload is not None and sensitivity is not None:
        raise InputError("Choose the threshold by workload or by sensitivity, not both.")
    check_shares(workload=workload, sensitivity=sensitivity)
    JSON_FILE.check_replaceable(out, path_of(source), labels)
    with open_population(source, options, base, spark, out) as population:
        members, steps = Cohort(population, labels, options).matched(window)
        population.step("lacking", fewest_cases=_FEWEST_CASES)
        lacking = population.connection.sql("FROM immune_lacking ORDER BY code").fetchall()
    cases, controls = ([m for m in members if m.is_case == side] for side in (True, False))
    if len(cases) < _ENOUGH_CASES:
        warn(
            f"Only {counted(len(cases), 'case')}: the fitted rates and threshold are mostly "
            f"chance, and may do worse than the shipped ones. Gather {_ENOUGH_CASES} or more."
        )
    kind = "SIMULATED records" if population.reading.simulated else "a site's records"
    sizes = f"{counted(len(cases), 'case')} and {counted(len(controls), 'control')}"
    base = replace(base, origin=f"a fit to {kind}: {sizes}")
    fitted, calibration = fitted_network(base, members, shrink, workload, sensitivity)

    def compared(ill: int, well: int) -> dict[str, Any]:
        """Two rates, with Fisher's exact test."""
        test = fisher_exact([[ill, len(cases) - ill], [well, len(controls) - well]])
        rates = {"case_rate": ill / len(cases), "control_rate": well / len(controls)}
        return {"cases": ill, "controls": well, **rates, "p_value": float(test.pvalue)}

    ill, well = (Counter(name for m in group for name in m.present) for group in (cases, controls))
    # Those with the greatest excess among cases come first.
    lacking.sort(key=lambda row: row[2] / len(controls) - row[1] / len(cases))
    report = {
        "window": window,
        "shrunk": shrink,
        "steps": steps,
        "calibration": calibration,
        "cohort": {"cases": _described(cases), "controls": _described(controls)},
        "findings": [{"finding": name} | compared(ill[name], well[name]) for name in base.findings],
        "lacking_codes": [
            {"code": written(code)} | compared(*counts) for code, *counts in lacking[:_MOST_LACKING]
        ],
    }
    fitted.save(out, report)
    return FittedNetwork(fitted, report)


def _described(members: Sequence[LabelledChild]) -> dict[str, Any]:
    ages = [member.age for member in members if member.age is not None]
    return {
        "patients": len(members),
        "age_unknown": len(members) - len(ages),
        "age_mean": round(fmean(ages), 2) if ages else None,
        "age_sd": round(stdev(ages), 2) if len(ages) > 1 else None,
        "categories": dict(Counter(sorted(m.category for m in members if m.category))),
    }
