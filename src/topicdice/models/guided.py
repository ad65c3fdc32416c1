"""Base class of LDA, PLSA and GraphMixture: topic priors from seed words or from a previous model."""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from topicdice.core.errors import InputError, Parameter
from topicdice.inference.guided_priors import GuidedPriors
from topicdice.models.base import IterativeModel
from topicdice.models.validation import check_weights
from topicdice.runtime.thread_pool import ThreadPool

_MIN_NUMERIC_NAME = 1000  # a smaller decimal string is always a topic index


class TopicSeeds(NamedTuple):
    """The seed words of one topic."""

    topic: int
    name: str | None
    words: list[Any]


class GuidedModel(IterativeModel):
    """Subclasses implement `_fit_guided` and `_get_word_smoothing`."""

    seed_words: Any

    def _fit_guided(self, counts: Any, guided_priors: GuidedPriors, thread_pool: ThreadPool) -> None:
        raise NotImplementedError

    def _get_word_smoothing(self) -> float:
        """Return the pseudo-count of each word that `components_` includes."""
        raise NotImplementedError

    def check_parameters(self) -> None:
        super().check_parameters()
        if (
            required_count := max((topic_seeds.topic + 1 for topic_seeds in parse_seeds(self)), default=0)
        ) > self.n_components:
            raise InputError(
                t"The seed words need {required_count} topics, but {Parameter('n_components')} is {self.n_components}; "
                t"increase it."
            )

    def fit(self, X: Any, y: Any = None, *, earlier: ArrayLike | None = None) -> Self:
        """Fit the model to a sparse or dense documents-by-words count matrix. `y` is ignored.

        `earlier` has a row of word counts for each of the first topics. It initializes them and acts as their prior:
        the larger its counts are relative to X, the less those topics change.
        """
        self.check_parameters()
        with self._open_fit_context() as thread_pool:
            self._delete_attributes(self._schema.results)
            counts = self._check_training_counts(X, reset=True)
            self._fit_guided(counts, self._build_guided_priors(earlier), thread_pool)
        return self

    def _build_guided_priors(self, previous_counts: Any = None) -> GuidedPriors:
        if previous_counts is not None:
            previous_counts = check_weights("earlier", previous_counts, 2)
            if len(previous_counts) > self.n_components or previous_counts.shape[1] != self.n_features_in_:
                expected_shape = f"at most {self.n_components} rows and {self.n_features_in_} columns"
                raise InputError(f"earlier has shape {previous_counts.shape}, but must have {expected_shape}.")
        names = {name: [column] for column, name in enumerate(getattr(self, "feature_names_in_", ()))}

        def find_columns(word: Any) -> list[int]:
            if isinstance(word, str) and not names:
                raise InputError(
                    f"The seed word {word!r} is text, but X has no column names; pass indices, or use TopicModel."
                )
            if not isinstance(word, str) and not 0 <= word < self.n_features_in_:
                raise InputError(f"The seed word {word} is out of range for the {self.n_features_in_} columns of X.")
            return names.get(word, []) if isinstance(word, str) else [int(word)]

        return GuidedPriors(resolve_seed_columns(parse_seeds(self), find_columns), previous_counts)


def parse_seeds(estimator: Any) -> list[TopicSeeds]:
    """Parse `seed_words`: word lists, or a mapping from topic indices or names. Names take the first free indices."""
    if (seed_words := getattr(estimator, "seed_words", None)) is None:
        return []
    pairs = list(seed_words.items() if isinstance(seed_words, Mapping) else enumerate(_convert_to_list(seed_words)))
    key_indices = [_parse_topic_index(key, estimator.n_components) for key, _ in pairs]
    indices = Counter(key_index for key_index in key_indices if key_index is not None)
    if duplicates := [index for index, key_count in indices.items() if key_count > 1]:
        raise InputError(t"{Parameter('seed_words')} has several keys for topic {duplicates[0]}; merge their words.")
    unused_indices = (topic for topic in count() if topic not in indices)
    seeds = []
    for key_index, (key, words) in zip(key_indices, pairs, strict=True):
        words = _convert_to_list(words)
        if not all(isinstance(word, str | Integral) and not isinstance(word, bool) for word in words):
            raise InputError(f"The seed words of {key!r} must be words or column indices, not {words!r:.60}.")
        seeds.append(
            TopicSeeds(next(unused_indices), str(key), words)
            if key_index is None
            else TopicSeeds(key_index, None, words)
        )
    return seeds


def _parse_topic_index(key: Any, topic_count: Any) -> int | None:
    """Return None for a name. JSON and seed files store indices as strings, but "2020" may also be a name."""
    if isinstance(key, str):
        limit = max(topic_count if isinstance(topic_count, int | np.integer) else 0, _MIN_NUMERIC_NAME)
        return int(key) if key.isdecimal() and len(key) <= len(str(limit - 1)) and int(key) < limit else None
    if isinstance(key, bool) or not isinstance(key, int | np.integer) or key < 0:
        raise _build_key_error(key)
    return int(key)


def resolve_seed_columns(seeds: list[TopicSeeds], find_columns: Callable[[Any], list[int]]) -> dict[int, list[int]]:
    """Return the seed columns of each topic. One warning lists the words that match no column."""
    for entry in seeds:  # not in check_parameters, because a saved model may have such a name and must still load
        if entry.name and re.fullmatch(r"-\d+", entry.name):
            raise _build_key_error(entry.name)
    word_columns = {word: find_columns(word) for entry in seeds for word in entry.words}
    if unknown_words := [repr(word) for word, columns in word_columns.items() if not columns]:
        warnings.warn(
            f"These seed words are not in the vocabulary and are ignored: {', '.join(unknown_words)}.", stacklevel=4
        )
    columns = {
        entry.topic: sorted({column for word in entry.words for column in word_columns[word]}) for entry in seeds
    }
    return {topic: entry for topic, entry in columns.items() if entry}


def _build_key_error(key: Any) -> InputError:
    return InputError(t"The {Parameter('seed_words')} key {key!r} is invalid; use a topic name, or an index from 0.")


def _convert_to_list(items: Any) -> list[Any]:
    if isinstance(items, str) or not isinstance(items, Iterable) or iter(items) is items:
        raise InputError(t"{Parameter('seed_words')} must have a list of words per seeded topic, not {items!r:.60}.")
    return items.tolist() if isinstance(items, np.ndarray) else list(items)
