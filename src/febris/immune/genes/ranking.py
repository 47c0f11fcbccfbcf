"""Likelihood ratios for each gene. The constants are estimates, as docs/genes.md explains."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from febris.immune.genes.annotations import Annotations, Frequencies, shipped_annotations

_OTHER_TABLE = 0.05  # the weight of a gene from another IUIS table, against one from the same
_LEAST_LIKENESS = 0.05  # lets a gene with no annotation borrow evenly from its table
_LEAST_BORROWED = 0.6
_HALF_KNOWN_AT = 10  # annotations
_WEIGHT_OF_PARENT, _WEIGHT_OF_ANCESTOR = 0.5, 0.25
_COINCIDENCE = 0.1  # the least ratio of a finding, which may have nothing to do with the gene
_WEIGHT_OF_ABSENCE = 0.2  # Children have not yet shown all that their disease will bring.
_LENGTH_PENALTY, _SHORT_DESCRIPTION = 0.15, 20
_WEIGHT_OF_PAPERS, _COMMON_GENE = 0.5, 2
_GIRL_WITH_X_LINKED = 0.02
# The network's category for each IUIS table. Marrow failure and phenocopies have none.
_CATEGORIES = {"1": "T/CID", "2": "T/CID", "3": "PAD", "4": "PIRD"}
_CATEGORIES |= {"5": "PD", "6": "ID", "7": "AID", "8": "CD"}
_NO_CATEGORY, _WEIGHT_OF_CATEGORY = 0.5, 0.5


class TermEvidence(NamedTuple):
    term: str
    is_present: bool
    log_ratios: Frequencies  # [gene]
    reported: Frequencies  # [gene]: its frequency in the gene's own diseases


class GeneScorer:
    """Each gene's profile: its diseases' findings, filled in from the genes that resemble it."""

    def __init__(self, annotations: Annotations) -> None:
        self.annotations = annotations
        relevance = np.array([disease.relevance for disease in annotations.diseases], np.float32)
        columns = annotations.diseases_of
        self._own = np.zeros((len(columns), len(annotations.rows)), np.float32)  # [gene, term]
        for profile, own in zip(self._own, columns, strict=True):
            for column in own:
                # The root, since a finding that is described at all matters more than its rate.
                root = np.sqrt(annotations.percentages[:, column] / np.float32(100))
                np.maximum(profile, root * relevance[column], out=profile)
        counts = [(len(disease.frequencies), disease.papers) for disease in annotations.diseases]
        weighed = np.array(counts) * relevance[:, None]
        described, papers = np.array([weighed[own].sum(axis=0) for own in columns]).T
        is_described = described > 0
        self._background = np.minimum((self._own.sum(axis=0) + 0.5) / is_described.sum(), 0.99)
        self._information = -np.log(self._background)
        self._lenders = self._likeness() * is_described
        self._lenders /= self._lenders.sum(axis=1, keepdims=True)
        unknown = _HALF_KNOWN_AT / (described + _HALF_KNOWN_AT)
        self._borrowed = _LEAST_BORROWED + (1 - _LEAST_BORROWED) * unknown
        # A long description matches more findings by chance.
        length = np.log(described + _SHORT_DESCRIPTION)
        self._length_penalty = _LENGTH_PENALTY * (length - length.mean())
        self._prior = _WEIGHT_OF_PAPERS * np.log1p(papers)
        self._prior += np.log([_COMMON_GENE if gene.is_common else 1 for gene in annotations.genes])
        self._expected, self._for_present = cache(self._profile_of), cache(self._weigh_present)

    def _likeness(self) -> Frequencies:
        """[gene, gene]: by the cosine of their profiles, in which rare findings weigh most."""
        profiles = self._own * self._information.astype(np.float32)
        products = profiles @ profiles.T
        lengths = np.maximum(np.sqrt(products.diagonal()), 1e-9)
        cosines = products / np.outer(lengths, lengths)
        genes = self.annotations.genes
        tables = sorted({table for gene in genes for table in gene.tables})
        members = np.array([[table in gene.tables for table in tables] for gene in genes], float)
        weights = np.where(members @ members.T > 0, 1, _OTHER_TABLE)
        likeness: Frequencies = (cosines + _LEAST_LIKENESS) ** 2 * weights
        np.fill_diagonal(likeness, 0)
        return likeness

    def prior(self, is_girl: bool) -> Frequencies:
        """Log odds against the average gene. One with more papers is met more often."""
        is_unlikely = [is_girl and gene.spares_girls for gene in self.annotations.genes]
        prior: Frequencies = self._prior - self._prior.mean()
        return prior + np.where(is_unlikely, np.log(_GIRL_WITH_X_LINKED), 0)

    def leaning(self, categories: Mapping[str, float]) -> Frequencies:
        """Log odds from how many times likelier than usual each gene's category has become."""
        by_table = {table: categories[name] for table, name in _CATEGORIES.items()}
        genes = self.annotations.genes
        ratios = np.array([max(by_table.get(t, _NO_CATEGORY) for t in g.tables) for g in genes])
        leaning: Frequencies = np.log(_COINCIDENCE + (1 - _COINCIDENCE) * ratios)
        return _WEIGHT_OF_CATEGORY * leaning

    def commonness(self, term: str) -> float:
        row = self.annotations.rows.get(term)
        return 0.0 if row is None else float(self._background[row])

    def evidence(self, present: Iterable[str], absent: Iterable[str]) -> list[TermEvidence]:
        """Of known terms, less those that another of them implies."""
        lineage = self.annotations.lineage
        present, absent = set(present), set(absent) & self.annotations.rows.keys()
        implied = {above for term in present for above in lineage(term) - {term}}
        absent = {term for term in absent if lineage(term) & absent == {term}} - implied - present
        shown = map(self._for_present, sorted(present - implied))
        return [*shown, *map(self._for_absent, sorted(absent))]

    def _profile_of(self, row: int) -> Frequencies:
        """[gene]: how often a term is expected, with the gaps filled in."""
        own = self._own[:, row]
        lenders = np.flatnonzero(own)
        borrowed = (self._lenders[:, lenders] * own[lenders]).sum(axis=1)
        expected: Frequencies = (1 - self._borrowed) * own + self._borrowed * borrowed
        return expected

    def _weigh_present(self, term: str) -> TermEvidence:
        """The mean ratio of the term and those above it, so that a near miss counts in part."""
        known = self.annotations.rows
        above = sorted(self.annotations.lineage(term) & known.keys())
        nearness = dict.fromkeys(self.annotations.terms[term].parents, _WEIGHT_OF_PARENT)
        nearness[term] = 1
        rows = [known[one] for one in above]
        weights = self._information[rows] * [nearness.get(t, _WEIGHT_OF_ANCESTOR) for t in above]
        each = [self._expected(row) / self._background[row] for row in rows]
        ratios = np.average(each, axis=0, weights=weights)
        log_ratios = np.log((ratios + _COINCIDENCE) / (1 + _COINCIDENCE)) - self._length_penalty
        closest = known[self.annotations.closest(term)]
        return TermEvidence(term, True, log_ratios, self._own[:, closest] ** 2)

    def _for_absent(self, term: str) -> TermEvidence:
        row = self.annotations.rows[term]
        here, anywhere = self._expected(row), self._background[row]
        log_ratios = np.log((1 - _WEIGHT_OF_ABSENCE * here) / (1 - _WEIGHT_OF_ABSENCE * anywhere))
        return TermEvidence(term, False, log_ratios, self._own[:, row] ** 2)


@cache
def shipped_scorer() -> GeneScorer:
    return GeneScorer(shipped_annotations())
