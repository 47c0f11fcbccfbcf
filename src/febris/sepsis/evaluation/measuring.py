"""One evaluation: first what was seen, on all sepsis stays, and then a model's forecasts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

from febris.display.console import progress
from febris.display.prose import capital
from febris.errors import InputError
from febris.events.checking.times import moment
from febris.events.options import ReadOptions
from febris.io.outputs import FolderFormat
from febris.io.workers import Workers
from febris.sepsis.cohort import Cohort
from febris.sepsis.cohort.selection import LEAST_CORRELATION, LEAST_SHARE
from febris.sepsis.evaluation.accuracy import METHODS
from febris.sepsis.evaluation.advising import Adviser, Answers, Questions, UnseenRates
from febris.sepsis.evaluation.bootstrap import FEWEST_PATIENTS, RESAMPLES, Json, shuffled
from febris.sepsis.evaluation.first_choices import (
    FirstRegimen,
    advice_value,
    balance,
    first_choices,
    overlap,
)
from febris.sepsis.evaluation.forecast_figures import TREE_FOLDS, ForecastTest
from febris.sepsis.evaluation.onsets import Kept, Onset, flow, onsets_of, participants
from febris.sepsis.evaluation.replayed import NONE, OTHER, summarise
from febris.sepsis.evaluation.report_page import report
from febris.sepsis.evaluation.rivals import Policy, RivalForecaster, check_names
from febris.sepsis.evaluation.seen_cover import STRATEGIES, fixed_regimens, seen_cover
from febris.sepsis.evaluation.stay_rows import STAYS_FILE, write_stays
from febris.sepsis.forecast import Model
from febris.sepsis.formulary.drugs import Formulary

_WITHOUT_A_MODEL = dict.fromkeys(("model", "windows", "outcomes", "death", "risks", "side_effects"))


def _with_nothing_seen(metrics: Json) -> Json:
    """Format 1 judged only a model's forecasts, and took the propensities from that model."""
    overlap = metrics["overlap"] and metrics["overlap"] | {"is_the_models": True}
    unmeasured = dict.fromkeys(("participants", "cover", "balance", "advice_value"))
    return (
        metrics | unmeasured | {"overlap": overlap, "design": metrics["design"] | {"rates": None}}
    )


def _with_no_risks(metrics: Json) -> Json:
    """Format 2 had no risks or rivals, and did not count the stays that had no advice."""
    strategies = metrics["cover"]["strategies"] if metrics["cover"] else []
    for counts in filter(None, [*strategies, metrics["advice_value"]]):
        counts["unanswered"] = None
    for outcome in (metrics["outcomes"] or {}).values():
        outcome["rivals"] = {}
    if metrics["participants"]:
        metrics["participants"]["notes"] = []
    return metrics | {"risks": None}


EVALUATION_FOLDER = FolderFormat(
    "evaluation", "metrics.json", [_with_nothing_seen, _with_no_risks], is_private=False
)


def evaluate(
    cohort: Cohort | str | Path,
    model: Model | str | Path | None,
    out: str | Path,
    *,
    patients: int = 3000,
    replayed: int = 200,
    split_date: str | datetime | None = None,
    seed: int = 0,
    quiet: bool = False,
    stays: str | Path | None = None,
    policies: Mapping[str, Policy] | None = None,
    forecasters: Mapping[str, RivalForecaster] | None = None,
) -> Json:
    """Evaluate the advice, and a model if there is one; write the folder `out`; give its metrics.

    Each comparison takes at most `patients`, and advice is replayed for at most `replayed`. With
    `split_date`, rates of cover are learned before that date and tested from it on. `stays`
    is a CSV file to write, with a row for each judged stay. `policies` and `forecasters` are your
    own rivals, by name.
    """
    out, policies, forecasters = Path(out), policies or {}, forecasters or {}
    if patients < 1 or replayed < 0 or not 0 <= seed < 2**32:
        raise InputError("--patients must be 1 or more, and --replayed and --seed 0 or more.")
    if forecasters and not model:
        raise InputError("A rival forecaster is compared with a model, so one must be given.")
    check_names(forecasters, METHODS)
    EVALUATION_FOLDER.check_replaceable(out)
    if stays:
        STAYS_FILE.check_replaceable(Path(stays))
        if Path(stays).resolve().is_relative_to(out.resolve()):
            raise InputError(f"{stays} will hold patient data. Name a file outside {out}.")
    split, _ = moment(split_date, ReadOptions())
    opened = cohort if isinstance(cohort, Cohort) else Cohort.open(cohort)
    loaded = Model.load(model) if isinstance(model, str | Path) else model
    with progress(quiet) as bar, Workers() as workers:
        line = bar.add_task("Reading cultures", total=3)
        study = _Study(opened, loaded, patients, replayed, seed, split, policies, workers)
        bar.update(line, advance=1, description="Advising")
        answers = study.adviser.answers(opened, study.questions, workers)
        bar.update(line, advance=1, description="Comparing")
        metrics = study.metrics(answers, forecasters)
        bar.update(line, advance=1, description="Evaluated")
    if stays:
        names = [name for name in STRATEGIES if model or name != "advice_forecast"]
        write_stays(answers.trials, [*names, *policies], Path(stays))
    with EVALUATION_FOLDER.replacing(out) as draft:
        (draft / "report.html").write_text(report(metrics), encoding="utf-8")
        EVALUATION_FOLDER.write_manifest(draft, metrics)
    return metrics


class _Study:
    """Chooses the stays for each comparison, and sums up the advice for them."""

    def __init__(
        self,
        cohort: Cohort,
        model: Model | None,
        most_patients: int,
        most_replayed: int,
        seed: int,
        split: datetime | None,
        policies: Mapping[str, Policy],
        workers: Workers,
    ) -> None:
        self.cohort, self.model, self.seed = cohort, model, seed
        self.stays, self.formulary = cohort.stays(), Formulary.of(cohort.site)
        self.test = ForecastTest(cohort, model, most_patients, seed) if model else None
        self.onsets, episodes = onsets_of(cohort, self.stays, workers)
        if not self.onsets:
            raise InputError(f"{cohort.path} has no adult stay with sepsis to evaluate.")
        self.rates = UnseenRates(cohort, self.onsets, episodes, split, seed, workers)
        tested = [one for one in self.onsets if self.rates.is_tested(one.stay.time_zero)]
        if not tested:
            raise InputError(f"{cohort.path} has no stay with sepsis after --split-date.")
        cultured = [one for one in tested if one.grew]
        drawn = set(shuffled(_subjects(cultured), seed)[:most_patients])
        self.questions = defaultdict[str, Questions](Questions)
        for one in (sampled := [one for one in cultured if one.stay.subject_id in drawn]):
            self.questions[one.stay.subject_id].cultured.append(one)
        self.cover_steps: list[Kept] = [
            ("Adults", len(self.onsets), "a child at time zero"),
            ("After the split date", len(tested), "their cultures taught the rates"),
            ("Bacteria grew", len(cultured), "no pathogen grew near time zero"),
            ("Cover evaluated", len(sampled), "not in the random sample"),
        ]
        if not split:
            del self.cover_steps[1]
        self.fixed = fixed_regimens(self.onsets, self.formulary)
        check_names(policies, [*STRATEGIES, *map("+".join, self.fixed)])
        # The advice is judged only on patients whom neither the model nor the rates have seen.
        judged = _subjects(tested) & (self.test.subjects if self.test else _subjects(tested))
        order = shuffled(judged, seed)
        for place, subject in enumerate(order[:most_replayed]):
            self.questions[subject].replay_place = place
        timelines = self.test.whole if self.test else cohort.timelines()
        onset_of = {(one.stay.subject_id, one.stay.stay_id): one for one in self.onsets}
        firsts = [
            FirstRegimen(timeline, first.given, first.given_at)
            for timeline in timelines
            if (first := onset_of.get((timeline.subject_id, timeline.stay_id)))
        ]
        self.choices = first_choices(firsts, model.layout if model else cohort.layout, seed)
        valued = set(order[:most_patients])
        for row, (timeline, _, at) in enumerate(self.choices.stays if self.choices else ()):
            if timeline.subject_id in valued and self.rates.is_tested(timeline.start):
                self.questions[timeline.subject_id].first_choices[row] = at
        for subject, asked in self.questions.items():
            asked.has_forecast = bool(self.test and subject in self.test.unseen)
        self.adviser = Adviser(self.rates, self.fixed, model, policies)

    def metrics(self, answers: Answers, forecasters: Mapping[str, RivalForecaster]) -> Json:
        cohort, test, choices, seed = self.cohort, self.test, self.choices, self.seed
        everyone = {"patients": len(_subjects(self.onsets)), "stays": len(self.onsets)}
        fixed = self._labels("+".join(drugs) for drugs in self.fixed)
        modelled = [*(test.regimens if test else ()), *(choices.regimens if choices else ())]
        named = ["+".join(drugs) for drugs in modelled]
        named += test.model.layout.drugs if test else ()
        named += sorted({name for one in answers.reviews for name in (one.given, one.advised)})
        return {
            "simulated": cohort.simulated or bool(self.model and self.model.provenance.simulated),
            "cohort": {"source": cohort.source, "simulated": cohort.simulated}
            | (test.patients() if test else everyone),
            "participants": participants(cohort, len(self.stays), self.onsets)
            | {
                "cover_steps": flow(len(self.stays), self.cover_steps),
                "forecast_steps": flow(len(self.stays), test.steps()) if test else None,
            },
            "design": {
                "seed": seed,
                "resamples": RESAMPLES,
                "fewest_patients": FEWEST_PATIENTS,
                "tree_folds": TREE_FOLDS if test and not test.is_own else None,
                "rates": self.rates.summary(),
            },
            "labels": self._labels(name for name in named if name not in (NONE, OTHER)),
            "cover": seen_cover(answers.trials, fixed, self.adviser.policies, seed),
            **(test.figures(forecasters) if test else _WITHOUT_A_MODEL),
            "overlap": overlap(choices) if choices else None,
            "balance": balance(choices) if choices else None,
            "advice_value": advice_value(choices, answers.advised, seed) if choices else None,
            "replay": summarise(answers.reviews, seed),
            "variable_selection": asdict(cohort.summary.selection)
            | {"least_share": LEAST_SHARE, "least_correlation": LEAST_CORRELATION},
        }

    def _labels(self, regimens: Iterable[str]) -> dict[str, str]:
        """A pool has no label, nor has a drug that only the model's own site had."""
        known = self.formulary.labels

        def label(regimen: str) -> str:
            drugs = (known.get(drug, drug.replace("_", " ")) for drug in regimen.split("+"))
            return capital(" + ".join(drugs).lower() or "no antibiotic")

        return {regimen: label(regimen) for regimen in regimens}


def _subjects(onsets: Iterable[Onset]) -> set[str]:
    return {onset.stay.subject_id for onset in onsets}
