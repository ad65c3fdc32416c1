"""Initial topics from a sample of a corpus in memory, on disk or on a cluster."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from topicdice.inference.guided_priors import GuidedPriors
from topicdice.inference.initialization import InitialTopics
from topicdice.runtime.blocks import BlockMatrix
from topicdice.runtime.thread_pool import ThreadPool

_MIN_DOCS_PER_TOPIC = 8  # regardless of document length


def initialize_from_sample(
    corpus: BlockMatrix, initialize: Callable[..., InitialTopics], topic_count: int, seed: int
) -> InitialTopics:
    """Call `initialize(counts, topic_count, rng, thread_pool, backend)` on a sample of `corpus`."""
    backend = corpus.backend  # the closure may be sent to a worker, so it must not capture the corpus

    def initialize_on_sample(counts: Any, thread_pool: ThreadPool) -> InitialTopics:
        return initialize(counts, topic_count, np.random.default_rng(seed), thread_pool, backend)

    return corpus.apply_to_sample(initialize_on_sample, seed, _MIN_DOCS_PER_TOPIC * topic_count)


def initialize_guided_topics(
    corpus: BlockMatrix, guided_priors: GuidedPriors, topic_count: int, seed: int
) -> InitialTopics:
    """Initialize guided topics on a sample, with pseudo-counts scaled to the token count of `corpus`."""
    return initialize_from_sample(
        corpus, replace(guided_priors, token_count=corpus.token_count).initialize_topics, topic_count, seed
    )
