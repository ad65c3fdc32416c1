import copy

import numpy as np
import pytest

import topicdice as td

THEME_WORDS = {
    "Delivery": "late courier parcel delayed tracking shipping",
    "Price": "overpriced expensive cost discount cheap money",
    "Battery": "battery charger drains charging cable power",
    "Support": "rude agent helpline staff unhelpful manager",
}


@pytest.fixture(scope="session")
def reviews():
    """240 texts of four words, cycling through the themes."""
    rng, themes = np.random.default_rng(0), list(THEME_WORDS.values())
    return [" ".join(rng.choice(themes[row % 4].split(), 4, replace=False)) for row in range(240)]


@pytest.fixture(scope="session")
def unnamed_model(reviews):
    return td.TopicModel(td.LDA(4, random_state=0)).fit(reviews)


@pytest.fixture
def model(unnamed_model):
    top_words = [word for (word,) in unnamed_model.top_words(1)]
    names = [name for word in top_words for name, words in THEME_WORDS.items() if word in words.split()]
    assert sorted(names) == sorted(THEME_WORDS)
    return copy.deepcopy(unnamed_model).rename(names)
