"""The IUIS genes, their diseases and what the HPO says of each, from `scripts/genes.py`."""

import csv
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

FOLDER = Path(__file__).with_name("derived")
Frequencies = NDArray[np.float32]


class HpoTerm(NamedTuple):
    parents: tuple[str, ...]
    name: str  # empty unless a disease is annotated with it or beneath it


class IuisGene(NamedTuple):
    symbol: str
    tables: frozenset[str]
    spares_girls: bool  # X-linked recessive
    is_common: bool


class GeneDisease(NamedTuple):
    name: str  # empty for a gene's published patients, and for its compiled features
    genes: tuple[str, ...]
    relevance: float  # low where it is mostly other genes' disease, or has no immune finding
    papers: int
    frequencies: Mapping[str, float]  # by term


@dataclass(eq=False)
class Annotations:
    terms: Mapping[str, HpoTerm]  # parents before their children
    genes: list[IuisGene]
    diseases: list[GeneDisease]
    credit: str

    def __post_init__(self) -> None:
        self.lineage = cache(self._lineage)

    def _lineage(self, term: str) -> frozenset[str]:
        """A term and all above it."""
        return frozenset({term}).union(*map(self.lineage, self.terms[term].parents))

    def closest(self, term: str) -> str:
        """The narrowest named term at or above this one."""
        return max(self.lineage(term) & self.rows.keys(), key=self.rows.__getitem__)

    @cached_property
    def rows(self) -> dict[str, int]:
        """Where each named term lies in `percentages`."""
        named = (term for term, entry in self.terms.items() if entry.name)
        return {term: row for row, term in enumerate(named)}

    @cached_property
    def percentages(self) -> NDArray[np.uint8]:
        """[term, disease]: a term is at least as frequent as any beneath it."""
        rows = self.rows
        table = np.zeros((len(rows), len(self.diseases)), np.uint8)  # Floats would take 22 MB.
        for column, disease in enumerate(self.diseases):
            annotated = [rows[term] for term in disease.frequencies]
            table[annotated, column] = [round(100 * f) for f in disease.frequencies.values()]
        for term, row in reversed(rows.items()):
            for parent in self.terms[term].parents:
                np.maximum(table[rows[parent]], table[row], out=table[rows[parent]])
        return table

    @cached_property
    def diseases_of(self) -> list[list[int]]:
        """For each gene, its diseases' columns."""
        columns: dict[str, list[int]] = {gene.symbol: [] for gene in self.genes}
        for column, disease in enumerate(self.diseases):
            for symbol in disease.genes:
                columns[symbol].append(column)
        return list(columns.values())


@cache
def shipped_annotations() -> Annotations:
    """Terms are written without `HP:` and frequencies in percent, which halves the tables."""
    terms = {term: HpoTerm(tuple(parents.split()), name) for term, parents, name in _rows("terms")}
    genes = [
        IuisGene(symbol, frozenset(tables.split()), spares_girls == "true", is_common == "true")
        for symbol, tables, spares_girls, is_common in _rows("genes")
    ]
    diseases = [
        GeneDisease(name, tuple(symbols.split()), float(relevance), int(papers), _shares(cell))
        for _, name, symbols, relevance, papers, cell in _rows("diseases")
    ]
    return Annotations(terms, genes, diseases, (FOLDER / "credit.txt").read_text("utf-8").strip())


def _rows(table: str) -> Iterator[list[str]]:
    with (FOLDER / f"{table}.tsv").open(encoding="utf-8", newline="") as file:
        next(file)
        yield from csv.reader(file, delimiter="\t")


def _shares(cell: str) -> dict[str, float]:
    return {pair[:7]: int(pair[8:]) / 100 for pair in cell.split()}
