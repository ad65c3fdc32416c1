"""Convert the user's seed words to an estimator's topic indices and vocabulary columns."""

from itertools import count
from typing import Any

from topicdice.core.errors import InputError, Parameter
from topicdice.models.guided import TopicSeeds, parse_seeds, resolve_seed_columns
from topicdice.models.validation import is_auto
from topicdice.pipeline.state import FittedState
from topicdice.text.forms import compute_word_keys
from topicdice.text.vectorizer import Vectorizer


def resolve_seed_topics(estimator: Any, previous_model: FittedState | None) -> list[TopicSeeds]:
    """In a refresh, a name of the previous model denotes that topic, and any other name a new topic."""
    seeds = parse_seeds(estimator)
    if previous_model is None:
        return seeds
    topic_indices = {seed.name.casefold(): seed.topic for seed in parse_seeds(previous_model.estimator) if seed.name}
    topic_indices |= {name.casefold(): topic for topic, name in reversed(list(enumerate(previous_model.topics.names)))}
    reserved_topics = {seed.topic for seed in seeds if not seed.name}
    new_topics = (topic for topic in count(previous_model.topic_count) if topic not in reserved_topics)
    for index, seed in enumerate(seeds):
        if seed.name:
            topic = topic_indices.get(seed.name.casefold())
            seeds[index] = (
                seed._replace(topic=next(new_topics)) if topic is None else TopicSeeds(topic, None, seed.words)
            )
            if not is_auto(estimator.n_components) and seeds[index].topic >= estimator.n_components:
                raise InputError(
                    t"The seeded topic {seed.name!r} is new to the model; pass a larger {Parameter('n_components')}."
                )
    return seeds


def find_seed_columns(seeds: list[TopicSeeds], vectorizer: Vectorizer) -> dict[int, list[int]]:
    """Tokenize each seed like a text, so that any form of a word matches and an unknown phrase seeds its words."""

    def find_columns(word: Any) -> list[int]:
        if not isinstance(word, str):
            return [word]
        if word in vectorizer.vocabulary_:
            return [vectorizer.vocabulary_[word]]
        if (columns := vectorizer.transform([word.replace("_", " ")]).indices.tolist()) or not vectorizer.merge_forms:
            return columns
        seed_key, *keys = compute_word_keys([word.lower(), *vectorizer.lexicon_.words], vectorizer.language_)
        return [column for column, key in enumerate(keys) if key == seed_key]

    return resolve_seed_columns(seeds, find_columns)
