"""Detect clusters of new documents (themes) that the topics of the previous model do not explain."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from topicdice.inference.likelihood import drop_empty_columns, normalize_rows, sum_word_counts

MIN_FREQUENCY_RATIO = 5.0  # of a novel word's observed to expected frequency
MIN_WORD_DOCUMENTS = 3  # that contain a novel word
UNSEEN_WORD_COUNT = 2.0  # the assumed count, in the previous corpus, of a word outside its vocabulary
MIN_DOCUMENT_NOVELTY = 0.05  # the minimum fraction of a member document's tokens that are novel words of the theme
MIN_THEME_NOVELTY = 0.08  # the same fraction over all members, without the most frequent novel word
MIN_THEME_DOCUMENTS = 15
MIN_THEME_FRACTION = 0.03  # of the new documents
MIN_KEYWORD_FRACTION = 0.06  # the same minimum for a theme that has a single frequent novel word
MIN_MERGE_COSINE = 0.2
MAX_CANDIDATES = 40
_MIXTURE_ITERATIONS, _GROWTH_ITERATIONS = 30, 10


class NewTheme(NamedTuple):
    """A cluster of new documents with a common vocabulary that the previous topics do not predict."""

    word_counts: np.ndarray  # the column sums of its documents
    novel_columns: np.ndarray  # its novel words, most frequent first
    document_fraction: float

    def estimate_fractions(self, topics: np.ndarray) -> np.ndarray:
        """Estimate the fraction of each topic that belongs to this theme, from the probability of its novel words."""
        return topics[:, self.novel_columns].sum(axis=1) / normalize_rows(self.word_counts)[self.novel_columns].sum()


def find_new_themes(
    counts: Any, topics: np.ndarray, previous_token_count: float, ignored_columns: list[int]
) -> list[NewTheme]:
    """Return the themes of the CSR matrix `counts` that `topics`, in the same columns, lack; the largest first."""
    counts = sp.csr_array(counts, dtype=np.float64)
    min_documents = max(MIN_THEME_DOCUMENTS, MIN_THEME_FRACTION * counts.shape[0])
    if counts.shape[0] < min_documents:
        return []
    columns = np.setdiff1d(
        _find_novel_columns(counts, topics, previous_token_count), np.array(ignored_columns, np.intp)
    )
    lengths, novel_counts = counts.sum(axis=1), counts[:, columns]
    novel_frequencies = sp.csr_array(sp.diags_array(1 / np.maximum(lengths, 1e-300)) @ novel_counts)
    themes = []
    for rows in _merge_similar_groups(_group_documents(novel_frequencies), novel_frequencies):
        frequencies = novel_frequencies[rows].mean(axis=0)
        specific_columns = np.flatnonzero(_find_specific_words(novel_frequencies, rows))
        order = specific_columns[np.argsort(-frequencies[specific_columns], kind="stable")]
        if len(rows) < min_documents or frequencies[order].sum() < MIN_THEME_NOVELTY:
            continue
        word_counts, novelty = sum_word_counts(counts[rows]), frequencies[order[1:]].sum()
        if novelty < MIN_THEME_NOVELTY and len(rows) >= MIN_KEYWORD_FRACTION * counts.shape[0]:
            # One keyword dominates the group, as in short texts. Accept it if its other words are also novel.
            other_columns = np.setdiff1d(
                _find_novel_columns(counts[rows], topics, previous_token_count), [*ignored_columns, columns[order[0]]]
            )
            novelty = word_counts[other_columns].sum() / word_counts.sum()
        if novelty >= MIN_THEME_NOVELTY:
            themes.append(NewTheme(word_counts, columns[order], len(rows) / counts.shape[0]))
    return sorted(themes, key=lambda theme: -theme.document_fraction)


def _find_novel_columns(counts: Any, topics: np.ndarray, previous_token_count: float) -> np.ndarray:
    """Return the columns with at least `MIN_FREQUENCY_RATIO` times their frequency under the best mixture of `topics`.

    The mixture is fitted to the new corpus, so the words of a topic whose proportion has only grown are not novel.
    """
    compact_counts, columns = drop_empty_columns(counts)
    frequencies = normalize_rows(sum_word_counts(compact_counts))
    probabilities = topics[:, columns] + UNSEEN_WORD_COUNT / previous_token_count
    weights = np.full(len(topics), 1 / len(topics))
    for _ in range(_MIXTURE_ITERATIONS):
        expected = np.einsum("k,kw->w", weights, probabilities)
        weights *= np.einsum("kw,w->k", probabilities, frequencies / expected)
    is_frequent = np.bincount(compact_counts.indices, minlength=len(columns)) >= MIN_WORD_DOCUMENTS
    return columns[is_frequent & (frequencies >= MIN_FREQUENCY_RATIO * expected)]


def _group_documents(novel_frequencies: Any) -> list[np.ndarray]:
    """Return disjoint groups of rows, each seeded by the remaining novel word with the highest document frequency."""
    is_unassigned, is_unvisited = (
        novel_frequencies.sum(axis=1) >= MIN_DOCUMENT_NOVELTY,
        np.ones(novel_frequencies.shape[1], bool),
    )
    occurrences, groups = novel_frequencies.sign(), []
    for _ in range(MAX_CANDIDATES):
        document_counts = (is_unassigned @ occurrences) * is_unvisited
        if document_counts.max(initial=0) < MIN_THEME_DOCUMENTS / 3:
            break
        column = document_counts.argmax()
        is_unvisited[column] = False
        rows = np.flatnonzero(is_unassigned & (occurrences[:, [column]].toarray()[:, 0] > 0))
        for _ in range(_GROWTH_ITERATIONS):
            previous_rows = rows
            rows = np.flatnonzero(
                is_unassigned
                & (novel_frequencies @ _find_specific_words(novel_frequencies, rows) >= MIN_DOCUMENT_NOVELTY)
            )
            if np.array_equal(rows, previous_rows):
                break
        if len(rows):
            groups.append(rows)
            is_unassigned[rows] = False
    return groups


def _find_specific_words(novel_frequencies: Any, rows: np.ndarray) -> np.ndarray:
    """Return a mask of the words that recur in `rows` and have at least half of their documents there."""
    group_frequencies = np.bincount(novel_frequencies[rows].indices, minlength=novel_frequencies.shape[1])
    total_frequencies = np.bincount(novel_frequencies.indices, minlength=novel_frequencies.shape[1])
    return (group_frequencies >= max(MIN_WORD_DOCUMENTS, 0.02 * len(rows))) & (
        2 * group_frequencies >= total_frequencies
    )


def _merge_similar_groups(groups: list[np.ndarray], novel_frequencies: Any) -> list[np.ndarray]:
    """Merge the groups whose novel-word profiles have a cosine of at least `MIN_MERGE_COSINE`."""
    while len(groups) > 1:
        profiles = np.array(
            [np.bincount(novel_frequencies[rows].indices, minlength=novel_frequencies.shape[1]) for rows in groups],
            float,
        )
        profiles /= np.linalg.norm(profiles, axis=1, keepdims=True)
        cosines = np.triu(np.einsum("aw,bw->ab", profiles, profiles), 1)
        if cosines.max() < MIN_MERGE_COSINE:
            break
        first, second = divmod(int(cosines.argmax()), len(groups))
        groups[first] = np.union1d(groups[first], groups.pop(second))
    return groups
