"""Candidate genes and their diseases, ranked by how well the HPO's annotations fit a patient."""

import re
from collections.abc import Iterable, Mapping, Sequence
from math import exp, log
from typing import Any, NamedTuple

import numpy as np

from febris.immune.genes.annotations import Annotations
from febris.immune.genes.ranking import GeneScorer, TermEvidence, shipped_scorer

__all__ = ["CandidateGene", "GeneScorer", "Phenotype", "candidate_genes"]

_MOST_DISEASES = 3
_POINTER_RATIO = 30.0  # an estimate
_WORTH_TELLING = 0.05  # in log odds


class Phenotype(NamedTuple):
    """One HPO term or, for a coded finding, the terms that it may stand for."""

    terms: Sequence[str]
    label: str | None = None  # by default the HPO's own


class GeneClue(NamedTuple):
    label: str
    term: str | None  # none for a finding that points to its own genes
    is_present: bool
    likelihood_ratio: float
    is_reported: bool  # in this gene's own diseases, and not only in those of similar genes


class CandidateGene(NamedTuple):
    gene: str
    diseases: tuple[str, ...]  # the best fit first
    score: float  # log odds against the average IUIS gene. It ranks, and is not calibrated.
    supporting: tuple[GeneClue, ...]
    opposing: tuple[GeneClue, ...]

    def to_json(self) -> dict[str, Any]:
        return {
            "gene": self.gene,
            "diseases": list(self.diseases),
            "score": round(self.score, 2),
            "for": [clue._asdict() for clue in self.supporting],
            "against": [clue._asdict() for clue in self.opposing],
        }


def candidate_genes(
    present: Sequence[Phenotype],
    absent: Sequence[Phenotype] = (),
    *,
    is_girl: bool = False,
    categories: Mapping[str, float] | None = None,
    pointers: Mapping[str, Sequence[str]] | None = None,
    most: int = 20,
    scorer: GeneScorer | None = None,
) -> list[CandidateGene]:
    """The best first, and none without a finding. `categories` are `Network.category_ratios`.

    `pointers` holds, by label, each finding that is known to point to a few genes.
    """
    scorer, pointers = scorer or shipped_scorer(), pointers or {}
    labels = {True: _labels(present, scorer), False: _labels(absent, scorer)}
    evidence = scorer.evidence(labels[True], labels[False])
    if not (pointers or any(one.is_present for one in evidence)):
        return []
    scores = scorer.prior(is_girl) + np.sum([one.log_ratios for one in evidence], axis=0)
    symbols = [gene.symbol for gene in scorer.annotations.genes]
    for genes in pointers.values():
        scores += log(_POINTER_RATIO) * np.isin(symbols, genes)
    if categories:
        scores += scorer.leaning(categories)

    def candidate(gene: int) -> CandidateGene:
        pointing = [label for label, genes in pointers.items() if symbols[gene] in genes]
        clues = [GeneClue(label, None, True, _POINTER_RATIO, True) for label in pointing]
        strongest_first = sorted(evidence, key=lambda one: -abs(one.log_ratios[gene]))
        for term, is_present, log_ratios, reported in strongest_first:
            if abs(log_ratios[gene]) >= _WORTH_TELLING:
                label, ratio = labels[is_present][term], round(exp(log_ratios[gene]), 2)
                clues.append(GeneClue(label, f"HP:{term}", is_present, ratio, bool(reported[gene])))
        return CandidateGene(
            symbols[gene],
            _diseases(scorer.annotations, gene, evidence),
            float(scores[gene]),
            tuple(clue for clue in clues if clue.likelihood_ratio > 1),
            tuple(clue for clue in clues if clue.likelihood_ratio < 1),
        )

    return list(map(candidate, np.argsort(-scores, kind="stable")[:most].tolist()))


def _labels(phenotypes: Iterable[Phenotype], scorer: GeneScorer) -> dict[str, str]:
    """By the commonest term of each. What is no finding in this release of the HPO is left out."""
    known, labels = scorer.annotations.terms, {}
    for written, label in phenotypes:
        terms = [term for one in written if (term := one.removeprefix("HP:")) in known]
        if terms:
            term = max(terms, key=scorer.commonness)
            wider = known[scorer.annotations.closest(term)].name
            labels[term] = label or known[term].name or f"HP:{term} ({wider})"
    return labels


def _diseases(
    annotations: Annotations, gene: int, evidence: Sequence[TermEvidence]
) -> tuple[str, ...]:
    """By how much of the patient each describes. A gene's unrelated diseases are left out."""
    terms = {above for one in evidence if one.is_present for above in annotations.lineage(one.term)}
    rows = [annotations.rows[term] for term in terms if term in annotations.rows]
    fits = []
    for column in annotations.diseases_of[gene]:
        disease = annotations.diseases[column]
        frequencies = annotations.percentages[rows, column] / np.float32(100)
        fit = disease.relevance * float(np.sqrt(frequencies).sum())
        # A disease of many genes says less of this one.
        if disease.name:
            fits.append((fit / len(disease.genes) ** 0.25, disease.name))
    # OMIM and Orphanet often give one disease the same words in another order.
    names: dict[frozenset[str], str] = {}
    for fit, name in sorted(fits, reverse=True):
        if fit >= max(fits)[0] / 2:
            names.setdefault(frozenset(re.findall(r"\w+", name.casefold())), name)
    return tuple(names.values())[:_MOST_DISEASES]
