"""The codes of all documents of an input, as plain data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from topicdice.corpus.grouping import Grouping
from topicdice.io.readers.documents import Documents
from topicdice.tasks.coding.codes import UNCLEAR, Codebook, count_mentions
from topicdice.tasks.coding.evidence import DocumentCodes

MENTION_COLUMNS = "column", "group", "documents", "code", "mentions", "share"
ALL_DOCUMENTS = "(all)"


@dataclass(repr=False)
class Coding:
    """The codes of documents, in input order.

    Attributes
    ----------
    ids : list of str
    names : list of str
        The name of each code.
    matrix : bool array of shape (n_documents, n_codes)
    unclear : bool array
        Whether a document has no code.
    evidence : list of dict
        For each document, the supporting sentence or clause by code index.
    reviewed : bool array
        Whether a document's codes come from `corrections`.
    uncertainty : float array
        Up to 1, that of the document's own codes; above 1, the document also represents other uncertain ones.
    review_order : int array
        The document indices by descending `uncertainty`, with reviewed documents last.
    """

    documents: Documents
    codebook: Codebook
    codes: DocumentCodes
    reviewed: np.ndarray
    uncertainty: np.ndarray
    groupings: list[Grouping]

    @property
    def ids(self) -> list[str]:
        return self.documents.ids

    @property
    def names(self) -> list[str]:
        return self.codebook.names

    @property
    def matrix(self) -> np.ndarray:
        return self.codes.matrix[: len(self.ids)]  # further rows are corrected texts that are not in the input

    @property
    def unclear(self) -> np.ndarray:
        return ~self.matrix.any(axis=1)

    @property
    def evidence(self) -> list[dict[int, str]]:
        evidence = self.codes.evidence
        return evidence if len(evidence) == len(self.ids) else evidence[: len(self.ids)]

    @property
    def review_order(self) -> np.ndarray:
        return np.lexsort((-self.uncertainty, self.reviewed))

    def count_mentions(self) -> Any:
        """Return a Polars frame of the documents with each code: overall, and in each group of the columns `by`."""
        import polars as pl

        return pl.DataFrame(self.list_mentions(), MENTION_COLUMNS, orient="row")

    def list_mentions(self) -> list[tuple[str, str, int, str, int, float]]:
        """Return the rows of `count_mentions` as tuples."""
        tables = [(ALL_DOCUMENTS, [ALL_DOCUMENTS], np.zeros(len(self.ids), np.intp))]
        tables += [(grouping.name, grouping.labels, grouping.group_indices) for grouping in self.groupings]
        rows = []
        for column, labels, group_indices in tables:
            sizes = np.bincount(group_indices, minlength=len(labels)).tolist()
            counts = count_mentions(self.matrix, group_indices, len(labels)).tolist()
            for label, size, group_counts in zip(labels, sizes, counts, strict=True):
                for name, count in zip([*self.names, UNCLEAR], group_counts, strict=True):
                    rows.append((column, label, size, name, count, count / size))
        return rows

    def __repr__(self) -> str:
        return (
            f"<Coding of {len(self.ids):,} documents with {len(self.names):,} codes, {self.reviewed.sum():,} reviewed>"
        )
