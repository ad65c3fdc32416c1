"""Compare refreshed topics with those of the previous model. The status determines whether a name is retained."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from topicdice.core.formatting import format_count
from topicdice.core.topics import Topics
from topicdice.io.writers.csv_files import write_rows
from topicdice.pipeline.novelty import NewTheme

MIN_UNCHANGED_COSINE = 0.75  # cosine of a topic with its previous version
MIN_UNREPLACED_COSINE = 0.5
REPLACED_FRACTION = 1 / 3  # of a topic's probability that has moved to new themes
DRIFT_RANK = 50  # a topic has drifted, over any number of refreshes, if its three original top words all rank lower
MIN_UNFADED_RATIO = 1 / 3  # of its previous proportion
MIN_EXPECTED_DOCUMENTS = 10  # with fewer, sampling noise alone would cause the status "faded"
_TOP_WORD_COUNT = 10


class Change(NamedTuple):
    """The effect of a refresh on one topic."""

    topic: int
    name: str
    status: str  # kept, changed, replaced, faded or new
    similarity: float | None  # the cosine with its previous version
    share_before: float | None
    share: float  # of the tokens of the new documents
    gained: list[str]  # words that entered its top 10
    lost: list[str]


@dataclass
class Changes:
    """The effect of a refresh on each topic, and the added vocabulary in descending order of frequency."""

    topics: list[Change]
    new_words: list[str]
    warnings: list[str] = field(default_factory=list)

    def write(self, path: Path) -> None:
        rows = ((*change[:-2], " ".join(change.gained), " ".join(change.lost)) for change in self.topics)
        write_rows(path, ("topic", "name", "status", "similarity", "share_before", "share", "gained", "lost"), rows)

    def __str__(self) -> str:
        statuses = [change.status for change in self.topics]
        reported_statuses = ["kept", "changed", *["replaced"] * ("replaced" in statuses), "faded", "new"]
        totals = ", ".join(f"{statuses.count(status)} {status}" for status in reported_statuses)
        examples = f", such as {' '.join(self.new_words[:5])}" if self.new_words else ""
        lines = [f"Topics: {totals}. {format_count(len(self.new_words), 'new word')}{examples}."]
        for change in self.topics:
            if change.status != "kept":
                previous_text = "" if change.share_before is None else f"{change.share_before:.1%} to "
                shows_words = change.status in ("changed", "replaced") and change.gained
                gained = f"; gained {' '.join(change.gained[:5])}" if shows_words else ""
                lines.append(
                    f"{change.status:>8} {change.topic:>4} [{change.name}] {previous_text}{change.share:.1%}{gained}"
                )
        return "\n".join(lines)


def compare_topics(
    previous_topics: Topics,
    previous_components: np.ndarray,
    topics: Topics,
    themes: list[NewTheme],
    document_count: int,
) -> list[Change]:
    """Classify each of `topics`. `previous_components` are the previous topics in the columns of `topics`."""
    components = topics.components[: len(previous_components)]
    norms = np.linalg.norm(previous_components, axis=1) * np.linalg.norm(components, axis=1)
    cosines = np.einsum("kw,kw->k", previous_components, components) / np.maximum(norms, 1e-300)
    transferred_fractions = np.zeros(len(components))
    for theme in themes:
        transferred_fractions += theme.estimate_fractions(components) - theme.estimate_fractions(previous_components)
    changes, previous_words = [], previous_topics.get_top_words(_TOP_WORD_COUNT)
    vocabulary, top_words = set(topics.vocabulary), topics.get_top_words(DRIFT_RANK)
    for index, words in enumerate(topics.get_top_words(_TOP_WORD_COUNT)):
        name, proportion = topics.names[index], float(topics.shares[index])
        if index >= len(components):
            changes.append(Change(index, name, "new", None, None, proportion, words, []))
            continue
        previous_proportion = float(previous_topics.shares[index])
        original_words = vocabulary.intersection(previous_topics.generated_names[index].split(", "))
        has_drifted = bool(original_words) and original_words.isdisjoint(top_words[index])
        if cosines[index] < MIN_UNREPLACED_COSINE or transferred_fractions[index] > REPLACED_FRACTION or has_drifted:
            status = "replaced"
        elif cosines[index] < MIN_UNCHANGED_COSINE:
            status = "changed"
        elif (
            proportion < MIN_UNFADED_RATIO * previous_proportion
            and document_count * previous_proportion >= MIN_EXPECTED_DOCUMENTS
        ):
            status = "faded"
        else:
            status = "kept"
        gained = [word for word in words if word not in previous_words[index]]
        lost = [word for word in previous_words[index] if word not in words]
        changes.append(
            Change(index, name, status, float(cosines[index]), previous_proportion, proportion, gained, lost)
        )
    return changes
