"""The topics of a model as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from topicdice.core.background import find_background_columns, subtract_background
from topicdice.core.errors import InputError
from topicdice.core.tree import Tree

MAX_NAME = 200

_MIN_NAME_WEIGHT = 0.02  # relative to the topic's first word


def best_columns(scores: np.ndarray, n: int) -> np.ndarray:
    """The columns of each row's `n` highest scores, best first. Ties go by column."""
    if not isinstance(n, int | np.integer) or n < 1:
        raise InputError(f"The number of top words must be a whole number from 1 on, not {n!r}.")
    best, n = [], min(n, scores.shape[1])
    for row in scores:
        columns = np.flatnonzero(row >= np.partition(row, -n)[-n])
        best.append(columns[np.argsort(-row[columns], kind="stable")[:n]])
    return np.array(best)


class Themes(NamedTuple):
    """Topics to which the user gave one name, taken together. Any other topic is a theme of its own."""

    names: list[str]
    members: list[list[int]]  # the topics of each theme
    places: np.ndarray  # the theme of each topic
    topic_names: list[str]

    @property
    def joined(self) -> bool:
        return len(self.names) < len(self.places)

    @property
    def labels(self) -> list[str]:
        return [" + ".join(map(str, own)) for own in self.members]

    def added(self, shares: np.ndarray) -> np.ndarray:
        """Sum the last axis, which has a place for each topic, within each theme."""
        if not self.joined:
            return shares
        return np.stack([shares[..., own].sum(axis=-1) for own in self.members], axis=-1)

    def find_main_topics(self, doc_topic: np.ndarray) -> np.ndarray:
        """Return the index of each row's largest topic within its largest theme."""
        if self.joined:
            doc_topic = np.where(self.places == self.added(doc_topic).argmax(axis=1)[:, None], doc_topic, -1)
        return doc_topic.argmax(axis=1)


@dataclass
class Topics:
    """What a model says about its topics. Topic k is row k of `components`."""

    components: np.ndarray
    vocabulary: Sequence[str]
    shares: np.ndarray  # the mean over documents; in a model of release 0.1.0, the shares of all tokens
    names: list[str]
    stability: list[float] | None = None  # from a fit with several runs
    flags: list[list[str]] | None = None  # None for imported topics, and for a single run of release 0.1.0
    first_names: list[str] = field(default_factory=list)  # those that the fit made up
    tokens: float | None = None  # from which the topics were learned
    tree: Tree | None = None  # whose leaves are the topics
    token_shares: np.ndarray | None = None  # None if `shares` are those
    background_columns: list[int] = field(default_factory=list)

    @classmethod
    def named(
        cls,
        components: np.ndarray,
        vocabulary: Sequence[str],
        shares: np.ndarray,
        tree: Tree | None = None,
        token_shares: np.ndarray | None = None,
        *,
        find_background: bool = False,
    ) -> Topics:
        """Name each topic after its three best words, less any of negligible weight, or by its label in a tree."""
        topics = cls(components, vocabulary, shares, [], tree=tree, token_shares=token_shares)
        if find_background and not tree:  # the root of a tree is its background
            topics.background_columns = find_background_columns(components, topics.word_shares())
        weights = topics.own_components
        topics.first_names = [
            ", ".join(vocabulary[column] for column in top if row[column] >= _MIN_NAME_WEIGHT * row[top[0]])
            for row, top in zip(weights, best_columns(weights, 3), strict=True)
        ]
        labels = tree.labels if tree else None
        topics.names = [str(label)[:MAX_NAME] for label in labels] if labels else list(topics.first_names)
        return topics

    def rename(self, names: Mapping[int, str]) -> None:
        """Give some topics names. An empty one brings back the name that the fit made up."""
        for topic, name in names.items():
            if not isinstance(topic, int | np.integer) or not 0 <= topic < len(self.names):
                raise InputError(f"There is no topic {topic!r}; give a number from 0 to {len(self.names) - 1}.")
            if not isinstance(name, str) or (len(name) > MAX_NAME and name != self.first_names[topic]):
                raise InputError(f"The name of topic {topic} must be a text of at most {MAX_NAME} characters.")
        for topic, name in names.items():
            self.names[topic] = " ".join(name.split()) or self.first_names[topic]

    @property
    def renamed(self) -> list[int]:
        """The topics that the user has named."""
        return [topic for topic, name in enumerate(self.first_names) if name != self.names[topic]]

    def themes(self) -> Themes:
        """Group the topics by name, whatever its letter case. Names that the fit made up never join by themselves."""
        given = {self.names[topic].casefold() for topic in self.renamed}
        groups: dict[Any, list[int]] = {}
        for topic, name in enumerate(self.names):
            groups.setdefault(name.casefold() if name.casefold() in given else topic, []).append(topic)
        members, places = list(groups.values()), np.empty(len(self.names), np.intp)
        for place, own in enumerate(members):
            places[own] = place
        return Themes([self.names[own[0]] for own in members], members, places, self.names)

    @property
    def own_components(self) -> np.ndarray:
        """What topics are listed and judged by: without the background or, in a tree, the words of their ancestors."""
        return self.tree.components[self.tree.leaves] if self.tree else self.get_ranking_weights()

    def get_ranking_weights(self) -> np.ndarray:
        """`components`, with the background words lowered."""
        if not self.background_columns:
            return self.components
        return subtract_background(self.components, self.word_shares(), self.background_columns)

    def get_token_shares(self) -> np.ndarray:
        """Each topic's share of the tokens of the training corpus."""
        return self.shares if self.token_shares is None else self.token_shares

    def top_words(self, n: int) -> list[list[str]]:
        """Each topic's `n` top words by `own_components`, best first. Ties go by column."""
        return self._best_words(self.own_components, n)

    def _best_words(self, table: np.ndarray, n: int) -> list[list[str]]:
        return [[self.vocabulary[column] for column in row] for row in best_columns(table, n)]

    def nodes(self, n: int, shares: np.ndarray | None = None) -> list[dict[str, Any]]:
        """A record for each node, with the keys of tree.csv, and none for a flat model. `shares` are the leaves'."""
        if not self.tree:
            return []
        return self.tree.records(self._best_words(self.tree.components, n), self.shares if shares is None else shares)

    def word_shares(self) -> np.ndarray:
        """P(w) in the training corpus, as the model sees it."""
        return np.einsum("k,kw->w", self.get_token_shares(), self.components)

    def records(self, n: int) -> list[dict[str, Any]]:
        """A record for each topic, with the keys of topics.csv."""
        return [
            {"topic": topic, "name": self.names[topic], "share": float(self.shares[topic]), "words": words}
            | ({"stability": self.stability[topic]} if self.stability else {})
            | ({"flags": self.flags[topic]} if self.flags else {})
            for topic, words in enumerate(self.top_words(n))
        ]
