"""Import, name and inspect the topics of a model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from topicdice.core.errors import InputError
from topicdice.core.types import StrPath
from topicdice.io.atomic import resolve_path
from topicdice.io.readers.counts import resolve_vocabulary
from topicdice.io.readers.documents import build_read_options
from topicdice.io.readers.names import read_names
from topicdice.io.writers.outputs import load_manifest
from topicdice.models import get_estimator_class
from topicdice.models.capabilities import get_capabilities
from topicdice.models.serialization import convert_to_json, decode_estimator, encode_estimator
from topicdice.models.validation import check_weights
from topicdice.pipeline.state import FittedState, build_topics
from topicdice.report.top_documents import TopDocument, find_top_documents
from topicdice.text.language import load_stop_words
from topicdice.text.vectorizer import Vectorizer


def import_topics(topics: ArrayLike, vocabulary: Any, doc_topic_prior: Any, shares: ArrayLike | None) -> FittedState:
    """Return the state of an LDA model with the topic-word weights `topics`."""
    weights, words = check_weights("topics", topics, 2), resolve_vocabulary(vocabulary)
    if weights.shape[1] != len(words):
        remedy = "put topics in the rows" if len(weights) == len(words) else "give the vocabulary that belongs to it"
        raise InputError(f"topics has {weights.shape[1]:,} columns and the vocabulary {len(words):,} words; {remedy}.")
    sizes = weights.sum(axis=1) if shares is None else check_weights("shares", shares, 1)
    if len(sizes) != len(weights) or not sizes.any():
        raise InputError(f"shares needs a size for each of the {len(weights)} topics, and not all may be zero.")
    alpha = 1 / len(weights) if doc_topic_prior is None else convert_to_json(doc_topic_prior)
    estimator = get_estimator_class("LDA").from_parameters(weights, alpha).set_params(random_state=0)
    vectorizer = Vectorizer().set_vocabulary(words, load_stop_words("en") | load_stop_words("zh"))
    imported_topics = build_topics(estimator, vectorizer, sizes, find_background=False)
    return FittedState(estimator, vectorizer, imported_topics, build_read_options())


def rename_topics(state: FittedState, names: Mapping[int, str] | Sequence[str] | StrPath) -> None:
    """Rename the topics in place. A file of names becomes an input, which no output may replace."""
    if isinstance(names, str | os.PathLike):
        path, names = resolve_path(names), read_names(names, state.topics)
        if path.name not in load_manifest(path.parent):  # `write` backs up an edited result, such as topics.csv
            state.input_paths = [*state.input_paths, path]
    elif not isinstance(names, Mapping):
        if len(names) != state.topic_count:
            raise InputError(f"Give a name for each of the {state.topic_count} topics, or a mapping for some.")
        names = dict(enumerate(names))
    state.topics.rename(names)


def list_top_words(state: FittedState, word_count: int, ranking: str | None) -> list[list[str]]:
    if ranking is None:
        return state.topics.get_top_words(word_count)
    if ranking == "probability":
        return replace(state.topics, background_columns=[]).get_top_words(word_count)
    from topicdice.pipeline.evaluation import rank_words

    return rank_words(state.topics, word_count, ranking)


def list_top_documents(state: FittedState, topic: int, document_count: int) -> list[TopDocument]:
    training = state.get_training()
    if not isinstance(topic, int | np.integer) or not 0 <= topic < state.topic_count:
        raise InputError(f"There is no topic {topic!r}; give a number from 0 to {state.topic_count - 1}.")
    texts = training.documents.texts if training.documents else []
    return find_top_documents(training.results, texts, topic, document_count)


def generate_texts(
    state: FittedState, document_count: int, length: int, *, show_topics: bool, random_state: Any
) -> list[str]:
    if not get_capabilities(state.estimator).can_sample:
        raise InputError(f"{type(state.estimator).__name__} cannot draw texts; use a topicdice estimator.")
    estimator = decode_estimator(
        *encode_estimator(state.estimator, include_documents=False)
    )  # so that it does not resample training documents
    sample = estimator.sample(document_count, length, random_state=random_state)
    words, pattern = state.vectorizer.lexicon_.words, "{}/{}" if show_topics else "{}"
    return [
        " ".join(pattern.format(words[word], topic) for word, topic in zip(*tokens, strict=True))
        for tokens in zip(sample.words, sample.topics, strict=True)
    ]
