"""The topic proportions of documents and passages as plain data."""

from dataclasses import dataclass

import numpy as np


@dataclass
class DocTopics:
    """The topic proportions of documents, or of their passages."""

    ids: list[str]
    tokens: np.ndarray  # in-vocabulary tokens per row; fractional if the counts are
    unknown: np.ndarray  # out-of-vocabulary tokens per row
    doc_topic: np.ndarray

    @property
    def main_topic_mask(self) -> np.ndarray:
        """Whether each row has a main topic."""
        return self.tokens > 0


@dataclass
class Passages(DocTopics):
    rows: np.ndarray  # the 0-based document index of each passage
    numbers: np.ndarray  # its 1-based position in that document
    texts: list[str]
