"""Incremental refreshes, new-topic detection and name retention on texts with Zipf-distributed words."""

import json
from itertools import product

import numpy as np
import pytest

import topicdice as td
from topicdice.cli import main

WORDS = np.array(["".join(letters) + "x" for letters in product("bdfgk", "aiou", "lmnprtvz", "aiou", "bdk")])
WORDS_PER_TOPIC = 250


def generate_texts(planted_topics, document_count, seed):
    """Sample from disjoint Zipf-distributed topic vocabularies, with 25% of the tokens from a background topic."""
    rng, weights = np.random.default_rng(seed), 1 / np.arange(1, WORDS_PER_TOPIC + 1)
    ranks = rng.choice(WORDS_PER_TOPIC, (document_count, 24), p=weights / weights.sum())
    offsets = np.where(rng.random(ranks.shape) < 0.25, 6, np.resize(planted_topics, document_count)[:, None])
    return [" ".join(row) for row in WORDS[offsets * WORDS_PER_TOPIC + ranks]]


def get_statuses(model):
    return [change.status for change in model.changes_.topics]


@pytest.fixture(scope="module", params=[td.LDA, td.PLSA])
def model(request):
    model = td.TopicModel(request.param(4, random_state=0), td.Vectorizer(language="none", phrases=False))
    return model.fit(generate_texts([0, 0, 1, 2, 3], 2000, 0)).rename(["A", "B", "C", "D"])


def test_small_refresh_preserves_perplexity_and_proportions(model):
    held_out = generate_texts([0, 0, 1, 2, 3], 500, 1)
    refreshed = model
    for seed in (2, 3, 4):
        refreshed = refreshed.refresh(generate_texts([1], 10, seed))
    assert refreshed.perplexity(held_out) == pytest.approx(model.perplexity(held_out), rel=0.005)
    assert refreshed.topics_.shares == pytest.approx(model.topics_.shares, abs=0.015)
    assert max(change.share for change in refreshed.changes_.topics) > 0.6
    assert refreshed.topics_.tokens > model.topics_.tokens
    assert refreshed.estimator_.get_params() == model.estimator_.get_params()


def test_small_refresh_adds_only_words_in_multiple_documents(model):
    texts = generate_texts([0, 1], 30, 2)
    texts[:3] = f"{texts[0]} quasar", f"{texts[1]} quasar", f"{texts[2]} pulsar"
    new_words = model.refresh(texts).changes_.new_words
    assert "quasar" in new_words
    assert "pulsar" not in new_words


@pytest.mark.parametrize(
    ("planted_topics", "added_count"), [([0, 1, 2, 3], 0), ([3, 3, 3, 1], 0), ([4, 0, 1], 1), ([4, 5, 0], 2)]
)
def test_refresh_adds_one_topic_per_new_planted_topic(model, planted_topics, added_count):
    refreshed = model.refresh(generate_texts(planted_topics, 300, 5))
    assert refreshed.topics_.names[:4] == ["A", "B", "C", "D"]
    assert get_statuses(refreshed)[4:] == ["new"] * added_count
    assert len(refreshed.components_) == refreshed.estimator.n_components == 4 + added_count
    is_new = refreshed.doc_topic_.argmax(axis=1) >= 4
    assert np.mean(is_new == (np.resize(planted_topics, 300) >= 4)) > 0.98


def test_new_keyword_adds_topic_only_with_distinct_context_words(model):
    rng, background = np.random.default_rng(9), generate_texts([0, 1, 2, 3], 300, 9)
    context_words = WORDS[(np.arange(4)[:, None] * WORDS_PER_TOPIC + np.arange(7, 12)).ravel()]
    new_topic_texts = [" ".join(["quasar", *rng.choice(context_words, 5)]) for _ in range(80)]
    keyword_only_texts = [" ".join(["quasar", *text.split()[:5]]) for text in generate_texts([0, 1, 2, 3], 80, 10)]
    assert len(model.refresh(background + new_topic_texts).components_) == 5
    assert len(model.refresh(background + keyword_only_texts).components_) == 4


def test_seeded_new_topic_is_not_duplicated(model):
    seed_words = {"Seeded": [WORDS[4 * WORDS_PER_TOPIC]]}
    estimator = type(model.estimator)("auto", seed_words=seed_words, random_state=0)
    refreshed = td.TopicModel(estimator, model.vectorizer).fit(generate_texts([4, 5, 0], 300, 5), earlier=model)
    assert refreshed.doc_topic_[:2].argmax(axis=1).tolist() == [4, 5]
    assert (len(refreshed.components_), refreshed.topics_.names[4]) == (6, "Seeded")


def test_replaced_topic_name_is_reset(model):
    with pytest.warns(UserWarning) as warning_records:
        refreshed = model.refresh(generate_texts([4, 4, 4, 0], 1200, 6), topics=4)
    topic, messages = refreshed.doc_topic_[0].argmax(), " ".join(str(warning.message) for warning in warning_records)
    assert get_statuses(refreshed)[topic] == "replaced"
    assert refreshed.topics_.names[topic] == ", ".join(refreshed.top_words(3)[topic])
    assert f"named {'ABCD'[topic]!r}" in messages
    assert "has no topic of its own" in messages
    assert "has replaced the earlier topic" in refreshed.report()


def test_gradual_drift_removes_a_name(model, tmp_path):
    model.save(tmp_path / "model")
    drifted = td.load(tmp_path / "model")
    topic = model.doc_topic_[0].argmax()
    drifted.topics_.generated_names[topic] = ", ".join(WORDS[120:123])  # former top words that now have low probability
    with pytest.warns(UserWarning, match="the name was removed"):
        assert get_statuses(drifted.refresh(generate_texts([0, 1], 40, 7)))[topic] == "replaced"


def test_refresh_extends_asymmetric_prior_of_imported_model(model):
    imported = td.TopicModel.from_topics(model.components_, model.vocabulary_, doc_topic_prior=[0.1, 0.2, 0.2, 0.3])
    refreshed = imported.refresh(generate_texts([4, 0, 1], 300, 5))
    assert refreshed.estimator_.doc_topic_prior == [0.1, 0.2, 0.2, 0.3, 0.2]


def test_refresh_command_adds_topic_reproducibly(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("earlier.topicdice")
    (tmp_path / "new.txt").write_text("\n".join(generate_texts([4, 0, 1], 120, 8)))
    assert main(["fit", "new.txt", "--from", "earlier.topicdice", "--out", "first"]) == 0
    assert main(["fit", "--settings", "first", "--out", "second"]) == 0
    assert len(td.load("first").components_) == 5
    assert json.loads((tmp_path / "first" / "settings.json").read_text())["estimator"]["n_components"] == "auto"
    for name in ("model.topicdice", "changes.csv", "documents.csv", "settings.json"):
        assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "second" / name).read_bytes()
