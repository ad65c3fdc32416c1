import csv

import numpy as np
import pytest

from topicdice.corpus import loader
from topicdice.runtime import blocks
from topicdice.text import shards


@pytest.fixture(scope="session")
def review_records():
    """Records on five topics, with phrases, plurals, Chinese, rare words, newlines, duplicates and empty texts."""
    rng = np.random.default_rng(0)
    synthetic_words = ["".join(rng.choice(list("bdfgklmnprt"), 4)) + "a" for _ in range(3000)]
    real_words = ["battery", "batteries", "the", "and", "climate change", "电脑", "電腦", 'say "so", then\n']
    topic_words = [
        [*synthetic_words[60 * topic_index : 60 * topic_index + 60], *real_words[topic_index : topic_index + 4]]
        for topic_index in range(5)
    ]
    texts = [
        " ".join([*rng.choice(topic_words[row % 5], rng.integers(5, 60)), *rng.choice(synthetic_words, 2)])
        for row in range(1500)
    ]
    for row in range(7, 1500, 50):
        texts[row], texts[-row] = "", texts[row - 1]
    return [{"text": text, "stars": str(1 + row % 5), "shop": "ab"[row % 3 > 0]} for row, text in enumerate(texts)]


@pytest.fixture(scope="session")
def reviews_path(review_records, tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "reviews.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(review_records[0]))
        writer.writeheader()
        writer.writerows(review_records)
    return path


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(loader, "SHARD_BYTES", 40_000)
    monkeypatch.setattr(shards, "MIN_FORMS_TO_FILTER", 100)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 9000)
