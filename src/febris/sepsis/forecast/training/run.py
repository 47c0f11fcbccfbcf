"""From a cohort's timelines to a model."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from febris.errors import InputError
from febris.sepsis.cohort import Cohort
from febris.sepsis.cohort.layouts import paper_layout, regimens_given
from febris.sepsis.cohort.split import Roster, split_patients
from febris.sepsis.forecast.model import Model
from febris.sepsis.forecast.networks import NETWORKS
from febris.sepsis.forecast.scaling import Scaling
from febris.sepsis.forecast.settings import PRESETS, Settings
from febris.sepsis.forecast.storage import MODEL_FOLDER
from febris.sepsis.forecast.training.batches import Stays
from febris.sepsis.forecast.training.calibration import calibrate, measure_skill
from febris.sepsis.forecast.training.default_task import default_task
from febris.sepsis.forecast.training.descent import Checkpoint, Run, descend, discard_checkpoints
from febris.sepsis.forecast.training.injury_risks import fit_risks
from febris.sepsis.forecast.training.paper_stages import train_paper
from febris.sepsis.forecast.training.starting import adapted, design_for, starting_weights
from febris.sepsis.forecaster import Provenance, Regimen
from febris.sepsis.timeline import Layout, Timeline
from febris.site import SHIPPED, Site

_FEWEST_PATIENTS = 3  # one for each side of the split


def train(
    cohort: Cohort | str | Path,
    out: str | Path,
    settings: Settings = PRESETS["default"],
    quiet: bool = False,
    *,
    start: Model | str | Path | None = None,
) -> Model:
    """Train on a cohort folder and write the model folder. An interrupted run resumes.

    With `start`, another hospital's model is adapted to this cohort.
    """
    out = Path(out).resolve()
    opened = cohort if isinstance(cohort, Cohort) else Cohort.open(cohort)
    MODEL_FOLDER.check_replaceable(out, opened.path, None if isinstance(start, Model) else start)
    start = Model.load(start) if isinstance(start, str | Path) else start
    layout = layout_for(opened, settings)
    model = train_model(
        opened.timelines(layout),
        layout,
        settings,
        source=opened.source,
        simulated=opened.simulated,
        site=opened.site,
        start=start,
        quiet=quiet,
        resume_beside=out,
    )
    model.save(out)
    discard_checkpoints(out)
    return model


def layout_for(cohort: Cohort, settings: Settings) -> Layout:
    """The paper's model keeps to its own drugs and inputs, whatever else the cohort has."""
    if settings.preset != "paper" or not cohort.layout.facts:
        return cohort.layout_for_seed(settings.seed)
    layout, selection = paper_layout(cohort.site), cohort.summary.selection
    return replace(layout, variables=selection.variables) if selection.applied else layout


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """The matrices are small, and on a busy machine threads that wait for each other are slower."""
    with threadpool_limits(1, "blas"):
        yield


@_one_blas_thread()
def train_model(
    timelines: Sequence[Timeline],
    layout: Layout,
    settings: Settings = PRESETS["default"],
    *,
    source: str,
    simulated: bool,
    site: Site = SHIPPED,
    start: Model | None = None,
    quiet: bool = False,
    on_epoch: Callable[[int, float], None] | None = None,
    resume_beside: Path | None = None,
) -> Model:
    """Train on 80% of the patients; stop early and calibrate on 10%; never look at the rest.

    With `resume_beside`, progress is kept next to that path and an interrupted run goes on from it.
    """
    split = split_patients(_usable(timelines, layout), settings.seed)
    scaling = Scaling.fit(split.train, settings.log_scale, settings.seed)
    if np.isnan(scaling.centre[0]):
        raise InputError(
            f"{source}: no training patient has a SOFA score, so there is nothing to learn."
        )
    patients_on = _regimen_patients(split.train, layout)
    design = design_for(settings, layout, patients_on)
    if start:
        design, scaling = adapted(start, design, scaling, split.train, settings)
        source = f"{source}, starting from a model of {start.provenance.source}"
        simulated |= start.provenance.simulated
        settings = replace(settings, width=design.width, memory=design.state)
    train, validation = (Stays.of(part, scaling, design) for part in split[:2])
    weights = starting_weights(train, settings, site, start)
    key = _run_digest(train, weights[0], settings)
    run = Run(settings, quiet, on_epoch, Checkpoint(resume_beside, key) if resume_beside else None)
    if settings.preset == "paper":
        members, loss = train_paper(weights[0], train, validation, scaling, run)
    else:
        members, loss = descend(weights, default_task(train, validation, settings, site), run)
    if not loss < 1e30:
        raise InputError(f"Training diverged. Try a learning_rate below {settings.learning_rate}.")
    network = NETWORKS[design.network](design, members)
    risks, discrimination = fit_risks(network, (train, validation), split[:2])
    patients = len({timeline.subject_id for timeline in split.train})
    counts = sorted(("+".join(regimen) or "none", n) for regimen, n in patients_on.items())
    return Model(
        design=design,
        provenance=Provenance(source, simulated, settings.preset, patients, dict(counts)),
        settings=replace(settings, members=1) if settings.preset == "paper" else settings,
        site=site,
        validation_loss=loss,
        skill=measure_skill(network, validation, scaling, split.validation),
        roster=Roster.of(split, settings.seed),
        scaling=scaling,
        calibration=calibrate(network, validation, settings),
        members=members,
        risks=risks,
        discrimination=discrimination,
    )


def _usable(timelines: Sequence[Timeline], layout: Layout) -> list[Timeline]:
    usable = [timeline.in_layout(layout) for timeline in timelines if len(timeline) > 1]
    patients = len({timeline.subject_id for timeline in usable})
    if patients < _FEWEST_PATIENTS:
        raise InputError(
            f"The cohort has {patients} patients to learn from, and training needs at least "
            f"{_FEWEST_PATIENTS}. 'febris sepsis prepare' prints why the others were left out."
        )
    return usable


def _regimen_patients(timelines: Sequence[Timeline], layout: Layout) -> Counter[Regimen]:
    given = {
        (timeline.subject_id, regimen)
        for timeline in timelines
        for regimen in regimens_given(timeline, layout)
    }
    return Counter(sorted(regimen for _, regimen in given))


def _run_digest(train: Stays, weights: dict[str, np.ndarray], settings: Settings) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    for array in (*train.path, train.outcomes, train.died, *weights.values()):
        digest.update(np.ascontiguousarray(array).ravel().data)
    return digest.hexdigest()[:16]
