"""The hospital's staff. They go by the chart, and in one world also by what they never chart."""

import numpy as np

from febris.sepsis.simulation.case_mix import Array, Patients, draw_bodies
from febris.sepsis.simulation.charting import ASSAYS, Assay
from febris.sepsis.simulation.hospital.infections import ANTIBIOGRAM, Infections, draw_infections
from febris.sepsis.simulation.hospital.microbes import SOURCES, SUSCEPTIBLE
from febris.sepsis.simulation.hospital.stock import CODES, HABITS, column, flags
from febris.sepsis.simulation.staff import Bedside, Staff

HOSPITAL_ASSAYS = ASSAYS | {"temperature": Assay("pressure", 0.008, 1)}
# By the laboratory's stage: how much cover counts, and how much each point of breadth does.
_FOR_COVER = np.array([5.0, 6.0, 8.0, 12.0])
_AGAINST_BREADTH = np.array([0.06, 0.12, 0.25, 0.5])
_SHORTEST_COURSE = 96  # hours


class HospitalStaff(Staff):
    assays = HOSPITAL_ASSAYS
    cultures: Infections

    def __init__(
        self,
        count: int,
        hours: int,
        confounding: float,
        rng: np.random.Generator,
        drugs: int,
        has_hunches: bool,
    ) -> None:
        self.cultures = infections = draw_infections(count, rng)
        self.drugs = CODES[:drugs]
        habits = {names: n for names, n in HABITS.items() if not flags(names)[drugs:].any()}
        # The last choice is to give nothing.
        self.given = np.array([flags(names)[:drugs] for names in (*habits, "")])
        self.habit = np.log([*habits.values(), 1])
        self.at_random = np.where(self.given.any(axis=1), 1 / len(habits), 0)
        super().__init__(_draw_patients(infections, drugs, rng), hours, confounding, rng)
        self.support = {
            code: np.zeros((hours + 1, count), bool) for code in ("norepinephrine", "ventilation")
        }
        self.has_hunches = has_hunches
        self.stage = np.zeros(count, int)
        self.cover = infections.chance_of_cover(np.arange(count), self.stage, self.given)

    def chart(self, hour: int, values: dict[str, Array]) -> None:
        """Support starts past one threshold, and is weaned at an easier one."""
        super().chart(hour, values)
        pressor, ventilator = self.support.values()
        before = max(hour - 1, 0)
        pressor[hour] = values["sbp"] < np.where(pressor[before], 108, 98)
        has_pneumonia = self.cultures.history.source == SOURCES.index("lung")
        breathing = values["sofa"] + np.where(has_pneumonia, 3, 0)
        ventilator[hour] = breathing >= np.where(ventilator[before], 6, 10)

    def read_reports(self, hour: int) -> Array:
        stage = self.cultures.stage(np.arange(len(self.stage)), hour)
        has_news: Array = stage != self.stage
        if len(patient := np.flatnonzero(has_news)):
            self.cover[patient] = self.cultures.chance_of_cover(patient, stage[patient], self.given)
        self.stage = stage
        return has_news

    def preference(self, seen: Bedside, hour: int) -> Array:
        patient, stage = seen.patient, self.stage[seen.patient, None]
        breadth, kidney, liver = (
            self.given @ column(name)[: len(self.drugs)] for name in ("breadth", "kidney", "liver")
        )
        fever = np.nan_to_num(self.charted["temperature"][hour, patient] - 38.3)
        worry = 0.2 * (seen.sofa - 6) + 0.25 * seen.sofa_change + 0.3 * fever
        worry += 0.6 * np.log(seen.lactate / 2)
        worry += np.where(self.support["norepinephrine"][hour, patient], 0.7, 0)
        worry += np.where(self.support["ventilation"][hour, patient], 0.4, 0)
        if self.has_hunches:
            worry += 0.7 * (self.who.undrained[patient] - 1)
        worry = np.where(stage == ANTIBIOGRAM, 0.3, 1) * worry[:, None]
        preference: Array = _FOR_COVER[stage] * self.cover[patient]
        preference += (0.15 * worry - _AGAINST_BREADTH[stage]) * breadth
        preference -= 5 * np.log(seen.creatinine / 1.1)[:, None] * kidney
        preference -= 3 * np.log(seen.bilirubin_total / 0.9)[:, None] * liver
        return preference

    def logits(self, seen: Bedside, hour: int) -> Array:
        logits = super().logits(seen, hour)
        may_stop = (hour >= _SHORTEST_COURSE) & (seen.sofa <= 3)
        logits[:, -1] = np.where(may_stop, logits[:, :-1].max(axis=1) + 2, -np.inf)
        return logits


def _draw_patients(infections: Infections, drugs: int, rng: np.random.Generator) -> Patients:
    """Bodies follow the source and setting alone, so that no test hints at the pathogen."""
    history, (first, second) = infections.history, infections.strains.T
    potency = (SUSCEPTIBLE * column("potency"))[:, :drugs]
    is_enteric = np.isin(history.source, [SOURCES.index("urine"), SOURCES.index("abdomen")])
    hospital = np.where(history.hospital_days >= 2, 1, 0.2)
    who = draw_bodies(first, potency[first], is_enteric, hospital, rng)
    response = np.exp(0.15 * rng.standard_normal((len(first), 1), np.float32))
    is_undrained = rng.random(len(first)) < 0.25
    return who._replace(
        potency=potency[first] * response,
        second_potency=potency[second] * response,
        undrained=np.where(is_undrained, np.float32(4), 0),
    )
