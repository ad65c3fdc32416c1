import numpy as np
import pytest

TOPIC_WORDS = {
    "fruit": "apple banana cherry grape lemon mango melon peach",
    "tools": "hammer chisel wrench drill pliers spanner ladder shovel",
    "birds": "eagle falcon heron pigeon raven robin sparrow stork",
    "music": "violin cello flute guitar piano trumpet drummer singer",
}


@pytest.fixture(scope="session")
def text_factory():
    """A function that generates `n` texts of 12 words, cycling through the specified planted topics."""

    def generate_texts(*topics, n=120, seed=0):
        rng = np.random.default_rng(seed)
        return [" ".join(rng.choice(TOPIC_WORDS[topics[row % len(topics)]].split(), 12)) for row in range(n)]

    return generate_texts


@pytest.fixture(scope="session")
def topic_labeler():
    """A function that maps each topic of a model to the planted topic that contains its top word."""
    return lambda model: [
        name for (word,) in model.top_words(1) for name in TOPIC_WORDS if word in TOPIC_WORDS[name].split()
    ]
