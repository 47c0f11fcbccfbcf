"""One child's answer: the risk, what moved it, where to look, and what to ask next."""

from collections.abc import Mapping
from datetime import datetime
from functools import cached_property
from math import exp
from typing import TYPE_CHECKING, Any

from febris.display.prose import listing, percent
from febris.immune.child.alerts import (
    ADULT,
    DECEASED,
    DIAGNOSED,
    MISSING_DATA,
    ChildAlert,
    alerts_for,
)
from febris.immune.child.evidence import Evidence
from febris.immune.child.file import DAY, YEAR, ChildFile
from febris.immune.child.workup import Workup
from febris.immune.network import Network
from febris.immune.overlap import Fact
from febris.immune.rows import WarningSign

if TYPE_CHECKING:
    from febris.immune.genes import CandidateGene, GeneScorer

CAVEAT = (
    "A low score does not rule out a primary immunodeficiency. If you suspect one, test or refer."
)
_MOST_DOUBTS = 8


class Assessment:
    def __init__(
        self, subject_id: str | None, at: datetime | None, child: ChildFile, network: Network
    ) -> None:
        self.subject_id, self.at, self.network, self.doubts = subject_id, at, network, child.doubts
        self.evidence = Evidence(child, network)
        self.profile = profile = self.evidence.profile
        self.risk, self.flagged = network.risk(profile), network.flags(profile)
        self.threshold = network.threshold_for(profile)
        self.counted = network.counted(profile.facts)  # those that no others stand for
        self.top = network.top(self.counted)

    @cached_property
    def log_odds(self) -> dict[Fact, float]:
        """What each fact adds, after discounts and calibration, strongest first."""
        network, credits = self.network, self.network.credits(self.profile)
        slope = network.slope if self.profile.is_observed else 1.0
        added = {fact: slope * credit * network.weights[fact] for fact, credit in credits.items()}
        return dict(sorted(added.items(), key=lambda item: -abs(item[1])))

    @property
    def calls_for_action(self) -> bool:
        """Flagged, and neither dead, an adult nor diagnosed already."""
        return self.flagged and not {ADULT, DECEASED, DIAGNOSED} & {a.kind for a in self.alerts}

    @property
    def to_check(self) -> list[str]:
        """The codes of doubtful values that could reverse this answer."""
        decisive = {*self.network.catalogue.tests, "age", "birth_date"}
        return [d.code for d in self.doubts if d.could_reverse and d.code and d.code in decisive]

    @property
    def standing(self) -> str:
        side = "above" if self.flagged else "below"
        return f"{percent(self.risk)}, {side} the threshold of {percent(self.threshold)}"

    @property
    def headline(self) -> str:
        wordings = self.network.catalogue.alerts
        urgent = [wordings[a.kind].headline or a.message for a in self.alerts if a.urgent]
        answer = urgent[0] if urgent else f"Risk of primary immunodeficiency {self.standing}"
        return f"{answer}. Check first: {listing(self.to_check)}" if self.to_check else answer

    @cached_property
    def alerts(self) -> list[ChildAlert]:
        evidence = strict = self.evidence
        if evidence.explained and any(coded.is_typed for coded in evidence.child.codes):
            strict = Evidence(evidence.child, self.network, trusts_typed=False)
        messages = [doubt.message for doubt in self.doubts]
        if (more := len(messages) - _MOST_DOUBTS) > 1:
            messages[_MOST_DOUBTS:] = [f"And {more} more. See 'febris check'."]
        return [*alerts_for(evidence, strict), *(ChildAlert(MISSING_DATA, m) for m in messages)]

    def _shown_by(self, sign: WarningSign) -> str | None:
        """What the record shows of a sign, in words that claim no count which it does not hold.

        Where a sign counts episodes in a year, dated codes must show that many in one year.
        """
        for name in sign.findings:
            label, starts = self.network.findings[name].label, self.evidence.episodes.get(name, [])
            if not sign.per_year and name in self.evidence.present:
                return label
            spans = zip(starts, starts[sign.per_year - 1 :], strict=False)
            if sign.per_year and any(last - first <= YEAR / DAY for first, last in spans):
                return sign.label
            if name in self.evidence.mentions:
                return f"{label} (number not given)"
        return None

    @cached_property
    def genes(self) -> list["CandidateGene"]:
        """The best twenty, best first. There are none without a finding or an HPO term."""
        return self.genes_by(None) if self.evidence.terms or self.evidence.present else []

    def genes_by(self, scorer: "GeneScorer | None") -> list["CandidateGene"]:
        from febris.immune.genes import Phenotype, candidate_genes

        evidence, tables = self.evidence, self.network.catalogue
        present = [Phenotype([term]) for term in evidence.terms]
        absent = [Phenotype([code]) for code in evidence.child.denied if code.startswith("HP:")]
        for fact in self.counted:
            if not set(evidence.facts[fact]).issubset(evidence.terms):
                terms = tables.terms_of(fact.finding, or_broader=fact.present)
                phenotype = Phenotype(terms, tables.findings[fact.finding].label)
                (present if fact.present else absent).append(phenotype)
        rows = (tables.findings[name] for name in evidence.present)
        return candidate_genes(
            present,
            absent,
            is_girl=evidence.child.sex == "female",
            categories=self.network.category_ratios(self.counted),
            pointers={row.label: row.genes for row in rows if row.genes},
            scorer=scorer,
        )

    def to_json(self, *, with_genes: bool = True) -> dict[str, Any]:
        """Ranking the genes first loads their table, which takes as long as all the rest."""
        network, evidence, workup = self.network, self.evidence, Workup(self.evidence)
        return {
            "subject_id": self.subject_id,
            "at": self.at.isoformat() if self.at else None,
            "age": evidence.age,
            "risk": self.risk,
            "flagged": self.flagged,
            "headline": self.headline,
            "to_check": self.to_check,
            "prior": network.prior,
            "baseline": network.calibrated(0, self.profile.is_observed),
            "threshold": self.threshold,
            "categories": self._categories(workup),
            "top": self.top,
            "findings": [self._weighed(fact) for fact in self.log_odds if fact.present],
            "absent": [self._weighed(fact) for fact in self.log_odds if not fact.present],
            "overlapping": self._overlapping(),
            "explained": self._set_aside(evidence.explained),
            "overruled": self._set_aside(evidence.overruled),
            "unused_codes": evidence.unused,
            "expired_codes": evidence.expired,
            "undecided_results": evidence.results.undecided,
            "tests_done": [
                {"test": code, "label": network.catalogue.test_label(code), "result": result}
                for code, result in workup.done.items()
            ],
            "criteria": workup.diagnoses(),
            "genes": [gene.to_json() for gene in self.genes] if with_genes else [],
            "questions": workup.questions(network),
            "warning_signs": [
                {"sign": sign.label, "met": bool(shown := self._shown_by(sign)), "shown_by": shown}
                for sign in network.catalogue.signs
            ],
            "alerts": [alert._asdict() for alert in self.alerts],
            "caveat": CAVEAT,
            "network": network.origin,
            "plain": network.plain,
        }

    def _categories(self, workup: Workup) -> list[dict[str, Any]]:
        baselines, categories = self.network.category_scores(), self.network.catalogue.categories
        scores = self.network.category_scores(self.counted)
        return [
            {
                "category": name,
                "label": categories[name].label,
                "score": scores[name],
                "baseline": baselines[name],
                "first_tests": workup.due(categories[name].first_tests),
                "next_tests": workup.due(categories[name].next_tests),
            }
            for name in sorted(scores, key=lambda name: -scores[name])
        ]

    def _named(self, name: str, sources: list[str]) -> dict[str, Any]:
        return {"finding": name, "label": self.network.findings[name].label, "from": sources}

    def _weighed(self, fact: Fact) -> dict[str, Any]:
        network, evidence, added = self.network, self.evidence, self.log_odds[fact]
        weight, credit = network.weights[fact], network.credits(self.profile)[fact]
        rest = network.log_ratio(self.profile) - credit * weight
        full = network.findings[fact.finding].likelihood_ratio(fact.present)
        episodes = len(evidence.episodes.get(fact.finding, [])) if fact.present else 0
        return self._named(fact.finding, evidence.facts[fact]) | {
            "likelihood_ratio": full if added == weight else exp(added),
            "full_ratio": full,
            "discount": evidence.discounts.get(fact.finding) if fact.present else None,
            "episodes": episodes if episodes > 1 else None,
            "log_odds": added,
            "risk_without": network.calibrated(rest, self.profile.is_observed),
        }

    def _overlapping(self) -> list[dict[str, Any]]:
        """The findings that are present and add nothing, each with the one that stands for it."""
        facts, overlaps = self.evidence.facts, self.network.catalogue.overlaps
        ranked = [name for name, _ in self.counted + sorted(facts, key=self.network.overlap.rank)]
        return [
            self._named(name, facts[Fact(name)])
            | {"counted_as": next(other for other in ranked if other in overlaps[name])}
            for name in self.evidence.present
            if Fact(name) not in self.log_odds
        ]

    def _set_aside(self, findings: Mapping[str, Mapping[str, list[str]]]) -> list[dict[str, Any]]:
        marks = self.network.catalogue.marks
        return [
            self._named(name, sources) | {"by": marks[cause].label if cause in marks else cause}
            for name, causes in findings.items()
            for cause, sources in causes.items()
        ]
