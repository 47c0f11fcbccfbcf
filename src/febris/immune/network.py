"""The Bayesian network: one risk node above the findings, and their links to the categories."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import exp, log
from pathlib import Path
from typing import Any, NamedTuple, Self

from febris.errors import InputError
from febris.immune import network_file
from febris.immune.catalogue import Catalogue, catalogue
from febris.immune.codes import written
from febris.immune.overlap import Fact, OverlapRule
from febris.immune.rows import GROUPS, Finding
from febris.site import SHIPPED, Site

# A child whose record holds no finding has a sixth of the odds of one of whom nothing is known.
INTERCEPT = log(0.16)
TENTATIVE_SHARE = 0.1  # the part of its weight that a tentative fact keeps
RULES = ("posterior", "summed")
SHIPPED_ORIGIN = "febris's own estimates, not the probabilities of the PI Prob paper"
# Python and SQL add in different orders, so scores are rounded before they are compared.
DECIMALS = 10
LINK = 1.2  # the least weight that the summed rule takes for a link


class Profile(NamedTuple):
    """All that the risk depends on."""

    facts: frozenset[Fact]
    # The lesser findings of one illness, and counts that await a repeat.
    tentative: frozenset[Fact] = frozenset()
    is_observed: bool = False  # there is a dated record, so what it lacks is evidence too


def check_shares(**shares: float | None) -> None:
    for name, share in shares.items():
        if share is not None and not 0 < share < 1:
            raise InputError(f"The {name} must lie between 0 and 1, as 0.05 for 5%: {share}.")


@dataclass(frozen=True, eq=False)
class Network:
    """`Network.load()` is the shipped one. `rule` ranks the categories; `summed` is the paper's."""

    findings: Mapping[str, Finding]
    shares: Mapping[str, float]
    site: Site = SHIPPED
    prior: float = 0.01
    # The calibration and threshold for a dated record.
    intercept: float = INTERCEPT
    slope: float = 1.0
    threshold: float = 0.02
    undated_threshold: float = 0.055  # the paper's
    plain: bool = False  # the paper's product, in which nothing is discounted
    rule: str = RULES[0]
    origin: str = SHIPPED_ORIGIN

    def __post_init__(self) -> None:
        check_shares(**{name: getattr(self, name) for name in network_file.CHANCES})
        if self.rule not in RULES:
            raise InputError(f"The category rule must be {' or '.join(RULES)}: {self.rule!r}.")

    @classmethod
    def load(
        cls,
        path: str | Path | None = None,
        *,
        site: Site = SHIPPED,
        prior: float | None = None,
        threshold: float | None = None,
        rule: str | None = None,
        plain: bool = False,
    ) -> Self:
        """The shipped network, or that of a file from `fit` or `export`, with any changes."""
        tables = catalogue(site)
        shares = {name: category.share for name, category in tables.categories.items()}
        network = cls(tables.findings, shares, site)
        if any(table.startswith("immune") for table in site.as_tables()):
            network = replace(network, origin=f"{SHIPPED_ORIGIN}, with a site's changes")
        if path is not None:
            network = replace(network, **network_file.read(Path(path), tables))
        if plain and not network.plain:
            papers = network.undated_threshold
            network = replace(network, plain=True, intercept=0.0, slope=1.0, threshold=papers)
        settings: dict[str, Any] = {"prior": prior, "rule": rule}
        settings |= {"threshold": threshold, "undated_threshold": threshold}
        return replace(network, **{k: value for k, value in settings.items() if value is not None})

    @property
    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("origin", *network_file.SETTINGS)}

    def save(self, path: Path, report: Mapping[str, Any]) -> None:
        network_file.write_json(path, self.settings, self.shares, self.findings, report)

    @cached_property
    def catalogue(self) -> Catalogue:
        return catalogue(self.site)

    @cached_property
    def weights(self) -> Mapping[Fact, float]:
        """What each fact adds to the log odds."""
        return {
            Fact(name, present): log(finding.likelihood_ratio(present))
            for name, finding in self.findings.items()
            for present in (True, False)
        }

    @cached_property
    def overlap(self) -> OverlapRule:
        return OverlapRule(self.catalogue, self.weights, plain=self.plain)

    def counted(self, facts: Iterable[Fact]) -> list[Fact]:
        return self.overlap.counted(facts)

    def credits(self, profile: Profile) -> dict[Fact, float]:
        """The part of its weight with which each fact counts, before calibration."""
        counted = self.counted(profile.facts)
        if not profile.tentative:
            return dict.fromkeys(counted, 1.0)
        sure = dict.fromkeys(self.counted(profile.facts - profile.tentative), 1 - TENTATIVE_SHARE)
        return sure | {fact: sure.get(fact, 0) + TENTATIVE_SHARE for fact in counted}

    def log_ratio(self, profile: Profile) -> float:
        return sum(credit * self.weights[fact] for fact, credit in self.credits(profile).items())

    @property
    def prior_log_odds(self) -> float:
        return log(self.prior / (1 - self.prior))

    def calibrated(self, log_ratio: float, is_observed: bool) -> float:
        """Bayes' rule. With no dated record, a finding that is not given is left unobserved."""
        shift = self.intercept + self.slope * log_ratio if is_observed else log_ratio
        return 1 / (1 + exp(min(-self.prior_log_odds - shift, 700)))

    def risk(self, profile: Profile) -> float:
        return self.calibrated(self.log_ratio(profile), profile.is_observed)

    def threshold_for(self, profile: Profile) -> float:
        return self.threshold if profile.is_observed else self.undated_threshold

    def flags(self, profile: Profile) -> bool:
        return round(self.risk(profile), DECIMALS) > self.threshold_for(profile)

    @cached_property
    def pulls(self) -> Mapping[Fact, Mapping[str, float]]:
        """What each fact adds to each category's total under the network's rule."""

        def pull(fact: Fact, category: str) -> float:
            finding = self.findings[fact.finding]
            link = finding.categories.get(category, 1.0) if fact.present else 1.0
            return finding.with_disease * (link >= LINK) if self.rule == "summed" else log(link)

        return {fact: {c: pull(fact, c) for c in self.shares} for fact in self.weights}

    def totals(self, counted: Collection[Fact] = ()) -> dict[str, float]:
        pulls, is_summed = [self.pulls[fact] for fact in counted], self.rule == "summed"
        starts = {c: 0.0 if is_summed else log(share) for c, share in self.shares.items()}
        return {c: start + sum(pull[c] for pull in pulls) for c, start in starts.items()}

    def as_shares(self, totals: Mapping[str, float]) -> dict[str, float]:
        if self.rule == "posterior":
            most = max(totals.values())
            totals = {name: exp(total - most) for name, total in totals.items()}
        whole = sum(totals.values())
        return {name: totals[name] / whole if whole else 1 / len(totals) for name in totals}

    def category_scores(self, counted: Collection[Fact] = ()) -> dict[str, float]:
        """Each category's share, supposing an immunodeficiency. With no facts, its baseline."""
        return self.as_shares(self.totals(counted))

    def category_ratios(self, counted: Collection[Fact]) -> dict[str, float]:
        """How many times its baseline each category's share is."""
        baselines = self.category_scores()
        return {c: score / baselines[c] for c, score in self.category_scores(counted).items()}

    def guides(self, fact: Fact) -> bool:
        return len(set(self.pulls[fact].values())) > 1

    def top(self, counted: Collection[Fact]) -> list[str]:
        """The categories that stand above the third; none unless a finding points somewhere."""
        if not any(map(self.guides, counted)):
            return []
        totals = {name: round(total, DECIMALS) for name, total in self.totals(counted).items()}
        ranked = sorted(totals, key=lambda name: -totals[name])
        return [name for name in ranked[:2] if totals[name] > totals[ranked[2]]]

    def search(self, text: str = "") -> list[Finding]:
        return [self.findings[name] for name in self.catalogue.search(text)]

    def to_json(self) -> dict[str, Any]:
        """Everything that a page needs to list the findings and to draw the network."""
        return self.settings | {
            "rule": self.rule,
            "groups": GROUPS,
            "categories": [
                {"category": name, "label": self.catalogue.categories[name].label, "baseline": rate}
                for name, rate in self.category_scores().items()
            ],
            "tests": list(self.catalogue.tests),
            "findings": list(map(finding_json, self.search())),
        }


def export(network: Network, path: str | Path) -> None:
    """Write XDSL for GeNIe. The category links travel as each node's user properties."""
    network_file.write_xdsl(Path(path), network.settings, network.shares, network.findings)


def finding_json(finding: Finding) -> dict[str, Any]:
    columns = ("finding", "label", "group", "core", "with_disease", "without_disease")
    return {column: getattr(finding, column) for column in columns} | {
        "likelihood_ratio": finding.likelihood_ratio(),
        "categories": dict(finding.categories),
        "codes": list(map(written, finding.included)),
        "source": finding.source,
    }
