"""What happens to each patient under the doctors' own choices."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from febris.errors import InputError
from febris.sepsis.forecaster import Regimen
from febris.sepsis.simulation.case_mix import Array, Patients
from febris.sepsis.simulation.charting import every_value
from febris.sepsis.simulation.hospital.doctors import HospitalStaff
from febris.sepsis.simulation.hospital.infections import Infections
from febris.sepsis.simulation.hospital.stock import FEWEST_DRUGS, STOCK, many_drugs
from febris.sepsis.simulation.staff import Cultures, ThreeDrugStaff
from febris.sepsis.simulation.worlds import (
    NOISES,
    State,
    World,
    host_response,
    identical_drugs,
    pathogen_load,
    state_at_onset,
    three_drugs,
)

LONGEST_STAY = 168
MOST_PATIENTS = 100_000
STRONGEST_CONFOUNDING = 10
WORLDS = {
    "load": World(pathogen_load, three_drugs),
    "host": World(host_response, three_drugs),
    "null": World(pathogen_load, identical_drugs),
    "lethal": World(pathogen_load, identical_drugs, lethal=True),
    "hospital": World(pathogen_load, many_drugs),
    "hidden": World(pathogen_load, many_drugs, hidden_confounding=True),
}


@dataclass(frozen=True, eq=False)
class Simulation:
    """Patient `i` has the subject id `i + 1`. Hour 0 is sepsis onset."""

    world: World
    seed: int
    drugs: tuple[str, ...]
    regimens: tuple[Regimen, ...]  # those that the doctors give
    patients: Patients
    cultures: Cultures | Infections
    states: State  # each by [hour, patient]
    charted: dict[str, Array]  # by [hour, patient]; NaN where nothing was measured
    support: dict[str, Array]  # by [hour, patient]: whether a pressor or ventilator is running
    # [hour, patient]: the index in `regimens` of what runs from then to the next hour.
    # One past the last is no antibiotic.
    regimen: Array
    last_hour: Array  # The last whole hour in the unit. A death or discharge follows within one.
    died: Array
    discharged: Array


def simulate(
    patients: int = 3000,
    seed: int = 0,
    world: str = "load",
    confounding: float = 1.0,
    hours: int = LONGEST_STAY,
    drugs: int | None = None,
) -> Simulation:
    """Stays of up to `hours` from onset. With no confounding, regimens are given at random.

    `drugs` is how many the worlds `hospital` and `hidden` have.
    """
    _check(patients, seed, world, confounding, drugs)
    rng, disease = np.random.default_rng(seed), WORLDS[world]
    unit = (patients, hours, confounding, rng)
    staff = (
        HospitalStaff(*unit, drugs or FEWEST_DRUGS, has_hunches=disease.hidden_confounding)
        if disease.pharmacology is many_drugs
        else ThreeDrugStaff(*unit)
    )
    who = staff.who
    states = [state_at_onset(who, rng)]
    last_hour = np.full(patients, hours)
    died, discharged = np.zeros((2, patients), bool)
    values = every_value(who, states[0])
    for hour in range(hours):
        staff.chart(hour, values)
        given = staff.prescribe(hour)
        noise = rng.standard_normal((NOISES, patients), np.float32)
        states.append(disease.advance(who, states[-1], given, noise))
        values = every_value(who, states[-1])
        present = ~(died | discharged)
        leaves = present & staff.discharges(hour)
        risk = disease.death_risk(who, values["sofa"], given)
        dies = present & ~leaves & (rng.random(patients) < risk)
        last_hour[leaves | dies] = hour
        discharged |= leaves
        died |= dies
    staff.chart(hours, values)
    for charted in staff.charted.values():
        charted[np.arange(hours + 1)[:, None] > last_hour] = np.nan
    return Simulation(
        world=disease,
        seed=seed,
        drugs=staff.drugs,
        regimens=tuple(tuple(compress(staff.drugs, row)) for row in staff.given if row.any()),
        patients=who,
        cultures=staff.cultures,
        states=State(*map(np.stack, zip(*states, strict=True))),
        charted=staff.charted,
        support=staff.support,
        regimen=staff.regimen,
        last_hour=last_hour,
        died=died,
        discharged=discharged,
    )


def _check(patients: int, seed: int, world: str, confounding: float, drugs: int | None) -> None:
    if not 1 <= patients <= MOST_PATIENTS:
        raise InputError(f"Cannot simulate {patients} patients. Ask for 1 to {MOST_PATIENTS:,}.")
    if seed < 0:
        raise InputError(f"The seed is {seed}. Give a whole number from 0 up.")
    if world not in WORLDS:
        raise InputError(f"There is no world {world!r}. Choose from {', '.join(WORLDS)}.")
    if not 0 <= confounding <= STRONGEST_CONFOUNDING:
        raise InputError(
            f"The confounding is {confounding}. Give a number from 0 to {STRONGEST_CONFOUNDING}."
        )
    if drugs is not None and WORLDS[world].pharmacology is not many_drugs:
        raise InputError(f"The world {world!r} has three drugs. For more, choose 'hospital'.")
    if drugs is not None and not FEWEST_DRUGS <= drugs <= len(STOCK):
        raise InputError(f"Cannot simulate {drugs} drugs. Ask for {FEWEST_DRUGS} to {len(STOCK)}.")
