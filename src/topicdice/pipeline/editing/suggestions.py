"""Suggest merges, splits and word removals, from the documents that have each topic as their main topic."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from topicdice.core.formatting import format_count
from topicdice.core.topics import find_top_columns
from topicdice.corpus.batch import emit_input_warnings
from topicdice.inference.document_graph import compute_idf, compute_tfidf
from topicdice.inference.likelihood import normalize_rows
from topicdice.metrics.diagnostics import MIN_DUPLICATE_COSINE
from topicdice.metrics.run_stability import compute_cosines
from topicdice.metrics.separation import compare_groups, measure_word_spread
from topicdice.models.editing import check_editable
from topicdice.pipeline.editing.documents import open_input
from topicdice.pipeline.editing.provenance import resolve_input
from topicdice.pipeline.editing.request import DEFAULT_PART_COUNT
from topicdice.pipeline.editing.topics import TopicSample
from topicdice.pipeline.state import FittedState
from topicdice.pipeline.transform import ReadKeywords

MIN_DOCUMENT_COUNT = 10  # of a topic or a part, for its similarities to be estimated
MIN_MERGE_COSINE, MIN_MERGE_CORRELATION = 0.7, 0.35
MAX_SPLIT_COSINE, MAX_SPLIT_CORRELATION = 0.6, 0.08
MIN_PART_SIZE = 0.25  # relative to the mean topic
MIN_WORD_SPREAD = 0.75
MIN_SPREAD_TOPIC_COUNT = 3  # of the model, for the spread of a word to be informative
MAX_WORD_COUNT = 5
TOP_WORD_COUNT, DISPLAYED_WORD_COUNT = 10, 5


@dataclass(frozen=True)
class Suggestion:
    """One edit, with its evidence as a sentence and as numbers."""

    action: str  # merge, split or remove_word
    topics: list[int]  # for a word, those that have it among their top words
    word: str | None
    reason: str
    evidence: dict[str, Any]


class Suggestions(list[Suggestion]):
    """Suggestions that do not conflict with each other: merges, splits and then words, the strongest first."""

    def get_operations(self) -> dict[str, Any]:
        """Return the keywords of `TopicModel.edit` that follow all suggestions."""
        return {
            "merge": [item.topics for item in self if item.action == "merge"],
            "split": {item.topics[0]: DEFAULT_PART_COUNT for item in self if item.action == "split"},
            "remove_words": [item.word for item in self if item.word is not None],
        }

    def to_json(self) -> list[dict[str, Any]]:
        return list(map(asdict, self))

    def __str__(self) -> str:
        return "\n".join(item.reason for item in self) or "No merge, split or word removal is suggested."


def suggest_edits(state: FittedState, data: Any, read_keywords: ReadKeywords) -> Suggestions:
    check_editable(state.estimator)
    edit_input = open_input(state, state.vectorizer, *resolve_input(state, data, read_keywords))
    emit_input_warnings(edit_input.reader.warning_messages if edit_input.reader else [], 0, 0)
    with state.estimator._create_thread_pool() as thread_pool:
        analysis = _Analysis(state, TopicSample(state.estimator, edit_input.corpus, thread_pool))
        merges = list(analysis.suggest_merges())
        splits = analysis.suggest_splits({topic for merge in merges for topic in merge.topics})
        sorted_splits = sorted(splits, key=lambda split: split.evidence["correlation"])
        return Suggestions([*merges, *sorted_splits, *analysis.suggest_words()])


class _Analysis:
    """The tf-idf rows and main topics of a sample."""

    def __init__(self, state: FittedState, sample: TopicSample) -> None:
        self.topics, self.sample, self.topic_count = state.topics, sample, state.topic_count
        self.counts, self.labels = sp.csr_array(sample.counts), sample.doc_topic.argmax(axis=1)
        self.unit_rows = compute_tfidf(self.counts, compute_idf(self.counts))
        self.corpus_mean = self.unit_rows.mean(axis=0, dtype=np.float64)
        self.sizes = np.bincount(self.labels, minlength=self.topic_count)
        self.content_mask = np.arange(self.topic_count) != getattr(state.estimator, "background_topic_", None)
        self.top_words = self.topics.get_top_words(TOP_WORD_COUNT)

    def describe_topic(self, topic: int) -> str:
        return f"{topic} [{self.topics.names[topic]}]"

    def suggest_merges(self) -> Iterator[Suggestion]:
        """Yield disjoint pairs whose documents are alike, or whose word distributions are near-copies."""
        cosines, correlations = compare_groups(self.unit_rows, self.labels, self.topic_count, self.corpus_mean)
        weights, is_large = self.topics.specific_components, self.sizes >= MIN_DOCUMENT_COUNT
        word_cosines = compute_cosines(weights, weights)
        is_alike = (cosines >= MIN_MERGE_COSINE) & (correlations >= MIN_MERGE_CORRELATION)
        is_alike &= np.outer(is_large, is_large)
        is_candidate = is_alike | (word_cosines >= MIN_DUPLICATE_COSINE)
        is_candidate &= np.outer(self.content_mask, self.content_mask)
        similarities, merged_topics = np.where(is_alike, cosines, word_cosines), set[int]()
        for pair in sorted(np.argwhere(np.triu(is_candidate, 1)).tolist(), key=lambda pair: -similarities[*pair]):
            if not merged_topics.isdisjoint(pair):
                continue
            merged_topics.update(pair)
            shared_words = [word for word in self.top_words[pair[0]] if word in self.top_words[pair[1]]]
            finding = (
                f"their documents are {cosines[*pair]:.0%} as similar to each other as to those of their own topic"
                if is_alike[*pair]
                else f"their word distributions have a cosine of {word_cosines[*pair]:.2f}"
            )
            shared_text = f"; both have the top words {' '.join(shared_words)}" if shared_words else ""
            yield Suggestion(
                "merge",
                pair,
                None,
                f"Topics {' and '.join(map(self.describe_topic, pair))} are alike: {finding}{shared_text}.",
                {
                    "similarity": round(float(cosines[*pair]), 3),
                    "correlation": round(float(correlations[*pair]), 3),
                    "word_cosine": round(float(word_cosines[*pair]), 3),
                    "shared_words": shared_words,
                    "documents": self.sizes[pair].tolist(),
                },
            )

    def suggest_splits(self, excluded_topics: set[int]) -> Iterator[Suggestion]:
        """Split each topic on trial, and yield those whose parts are large and as distinct as unrelated topics."""
        min_size = max(MIN_DOCUMENT_COUNT, MIN_PART_SIZE * self.sizes.mean())
        for topic in np.flatnonzero(self.content_mask & (self.sizes >= DEFAULT_PART_COUNT * min_size)).tolist():
            if topic in excluded_topics:
                continue
            tokens, division = self.sample.divide_topic(topic, DEFAULT_PART_COUNT)
            if division is None:
                continue
            is_member = self.labels[tokens.rows] == topic
            parts = division.responsibilities[is_member].argmax(axis=1)
            sizes = np.bincount(parts, minlength=DEFAULT_PART_COUNT).tolist()
            similarity = compare_groups(self.unit_rows[tokens.rows[is_member]], parts, len(sizes), self.corpus_mean)
            cosine, correlation = (float(matrix[0, 1]) for matrix in similarity)
            if min(sizes) >= min_size and cosine <= MAX_SPLIT_COSINE and correlation <= MAX_SPLIT_CORRELATION:
                words = self.list_distinctive_words(division.word_counts)
                themes = " and ".join(
                    f"{' '.join(part_words)} ({format_count(size, 'document')})"
                    for part_words, size in zip(words, sizes, strict=True)
                )
                yield Suggestion(
                    "split",
                    [topic],
                    None,
                    f"Topic {self.describe_topic(topic)} has two themes: {themes}. Their documents are only "
                    f"{cosine:.0%} as similar to each other as to those of their own theme.",
                    {
                        "similarity": round(cosine, 3),
                        "correlation": round(correlation, 3),
                        "words": words,
                        "documents": sizes,
                    },
                )

    def list_distinctive_words(self, word_counts: NDArray) -> list[list[str]]:
        distributions = normalize_rows(word_counts)
        top_columns = find_top_columns(distributions - distributions[::-1], DISPLAYED_WORD_COUNT)
        return [[self.topics.vocabulary[column] for column in row] for row in top_columns]

    def suggest_words(self) -> list[Suggestion]:
        """Return the top words that the documents of all topics use at similar rates."""
        if np.count_nonzero(self.sizes >= MIN_DOCUMENT_COUNT) < MIN_SPREAD_TOPIC_COUNT:
            return []
        top_columns = find_top_columns(self.topics.specific_components, TOP_WORD_COUNT)
        columns = np.unique(top_columns[self.content_mask])
        rows = np.flatnonzero(self.sizes[self.labels] >= MIN_DOCUMENT_COUNT)
        spreads = measure_word_spread(self.counts[rows], self.labels[rows], self.topic_count, columns)
        document_fractions = np.bincount(self.counts.indices, minlength=self.counts.shape[1]) / len(self.labels)
        suggestions = []
        for index in np.argsort(-spreads, kind="stable")[: min(MAX_WORD_COUNT, (spreads >= MIN_WORD_SPREAD).sum())]:
            column, spread = columns[index], float(spreads[index])
            word, topics = self.topics.vocabulary[column], np.flatnonzero((top_columns == column).any(axis=1)).tolist()
            reason = (
                f"'{word}' is a top word of topic{'s' * (len(topics) > 1)} {', '.join(map(str, topics))}, but is "
                f"unspecific: it is in {document_fractions[column]:.0%} of the documents, spread over "
                f"{spread:.0%} of the topics."
            )
            evidence = {"spread": round(spread, 3), "document_share": round(float(document_fractions[column]), 3)}
            suggestions.append(Suggestion("remove_word", topics, word, reason, evidence))
        return suggestions
