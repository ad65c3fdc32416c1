import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.decomposition import NMF

import topicdice as td

THEMES = "fruit", "tools", "birds", "music"
ESTIMATORS = {
    "cvb0": lambda count: td.LDA(count, random_state=0),
    "gibbs": lambda count: td.LDA(count, method="gibbs", max_iter=30, random_state=0),
    "variational": lambda count: td.LDA(count, method="variational", doc_topic_prior=[0.1] * count, random_state=0),
    "plsa": lambda count: td.PLSA(count, random_state=0),
    "mixture": lambda count: td.UnigramMixture(count, random_state=0),
    "graph": lambda count: td.GraphMixture(count, background=False, random_state=0),
}
SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture(scope="module")
def texts(text_factory):
    return [f"{text} Reuters" for text in text_factory(*THEMES)]


def fit_model(texts, name="cvb0", topic_count=4):
    return td.TopicModel(ESTIMATORS[name](topic_count), td.Vectorizer(language="en")).fit(texts)


@pytest.fixture(scope="module", params=ESTIMATORS)
def any_model(request, texts):
    return fit_model(texts, request.param).rename({1: "One", 3: "Three"})


@pytest.fixture(scope="module")
def model(texts):
    return fit_model(texts)


def get_main_topics(model):
    return model.doc_topic_.argmax(axis=1)


def test_a_merge_joins_the_documents_and_keeps_the_other_topics(any_model):
    snapshot = pickle.dumps((any_model.components_, any_model.doc_topic_, any_model.topics_.names))
    merged = any_model.merge_topics([2, 1])
    assert np.array_equal(get_main_topics(merged), np.array([0, 1, 1, 2])[get_main_topics(any_model)])
    assert np.array_equal(merged.components_[[0, 2]], any_model.components_[[0, 3]])
    assert merged.top_words(9)[::2] == any_model.top_words(9)[::3]
    assert merged.topics_.names == [any_model.topics_.names[0], "One", "Three"]
    assert [change[:3] for change in merged.changes_.topics] == [
        (0, 0, "kept"),
        (1, 1, "merged"),
        (2, 1, "merged"),
        (3, 2, "kept"),
    ]
    assert pickle.dumps((any_model.components_, any_model.doc_topic_, any_model.topics_.names)) == snapshot


def test_a_split_of_a_saved_merge_restores_the_parts(any_model, texts, tmp_path):
    any_model.merge_topics([1, 3]).merge_topics([0, 1]).save(tmp_path / "merged.topicdice")
    restored = td.load(tmp_path / "merged.topicdice").split_topic(0, data=texts).split_topic(2)
    order = [0, 2, 1, 3]
    assert np.array_equal(restored.components_, any_model.components_[order])
    assert restored.topics_.names == [any_model.topics_.names[topic] for topic in order]
    assert np.allclose(restored.doc_topic_, any_model.doc_topic_[:, order], atol=0.05)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_split_separates_two_themes_and_conserves_the_topic(name, texts):
    model = fit_model(texts, name).merge_topics([0, 1])
    model._state.merged_parts = {}
    split = model.rename({0: "Both"}).split_topic(0)
    assert len({(row % 4, topic) for row, topic in enumerate(get_main_topics(split))}) == 4
    assert len(set(get_main_topics(split))) == 4
    assert split.topics_.names[:3] == model.topics_.names and split.topics_.names[3] != "Both"
    assert np.array_equal(split.components_[1:3], model.components_[1:3])
    assert np.allclose(split.merge_topics([0, 3]).components_, model.components_, atol=2e-3)


def test_a_split_separates_themes_that_share_documents(text_factory):
    fruit, tools = (text_factory(theme, n=90, seed=seed) for seed, theme in enumerate(THEMES[:2]))
    texts = [*fruit[:30], *tools[:30], *map(" ".join, zip(fruit[30:], tools[30:], strict=True))]
    split = fit_model(texts, topic_count=1).split_topic(0)
    fruit_columns = [split.vocabulary_[word] for word in set(" ".join(fruit).split())]
    assert sorted(split.components_[:, fruit_columns].sum(axis=1).round(1)) == [0, 1]


def test_documents_of_a_dropped_topic_get_their_next_topic_or_none(any_model, text_factory, topic_labeler):
    fruit, birds = (topic_labeler(any_model.remove_words("reuters")).index(theme) for theme in ("fruit", "birds"))
    dropped = any_model.drop_topic(fruit)
    assert np.array_equal(dropped.components_, np.delete(any_model.components_, fruit, axis=0))
    assert dropped.topics_.names == [name for topic, name in enumerate(any_model.topics_.names) if topic != fruit]
    with pytest.warns(UserWarning, match="No known words in 1 of"):
        results = dropped.assign(["apple banana cherry grape lemon eagle heron", "apple banana"])
    assert results.doc_topic[0].argmax() == birds - (birds > fruit)
    assert results.tokens.tolist() == [2, 0]


def test_an_edited_model_agrees_with_its_transform_file_and_scores(any_model, texts, tmp_path):
    edited = any_model.edit(merge=[[0, 1]], split=[2], drop=[3], remove_words=["REUTERS"], rename={2: "Two"})
    assert edited.topics_.names[:2] == ["One", "Two"] and len(edited.topics_.names) == 3
    assert "reuters" not in edited.vocabulary_ and "reuters" not in "".join(edited.topics_.generated_names)
    assert np.allclose(edited.components_.sum(axis=1), 1)
    edited.save(tmp_path / "edited.topicdice")
    loaded = td.load(tmp_path / "edited.topicdice")
    with pytest.warns(UserWarning, match="No known words in 30 of"):
        results = loaded.assign(texts)
    assert np.array_equal(results.doc_topic, edited.doc_topic_) and not results.unknown.any()
    assert loaded.top_words(9) == edited.top_words(9) and loaded.edits_ == edited.edits_
    assert loaded.perplexity(texts) == edited.perplexity(texts) < 20


@pytest.mark.parametrize("name", ["cvb0", "plsa", "graph"])
def test_a_refresh_keeps_the_edits(name, texts, text_factory):
    edited = fit_model(texts, name).edit(merge=[[0, 1]], drop=[3], remove_words=["reuters"], rename={1: "Joined"})
    with pytest.warns(UserWarning, match="No known words in 30 of"):
        refreshed = edited.refresh([f"{text} Reuters" for text in text_factory(*THEMES, seed=1)])
    assert refreshed.topics_.names == edited.topics_.names and "reuters" not in refreshed.vocabulary_
    assert "In the earlier model, we merged topics 0 (" in refreshed.report()


def test_a_refresh_does_not_restore_a_dropped_topic_whose_words_are_still_counted(model, texts):
    dropped = model.drop_topic(0)
    vectorizer = dropped._state.vectorizer
    dropped._state.vectorizer = td.Vectorizer.from_json(
        vectorizer.to_json() | {"lexicon": model.vectorizer_.lexicon_.to_json()}
    )
    assert len(dropped.refresh(texts).components_) == 3
    dropped._state.edits = []
    assert len(dropped.refresh(texts).components_) == 4


def test_the_background_topic_keeps_its_number_in_a_split(texts, tmp_path):
    model = td.TopicModel(td.GraphMixture(4, background=True, random_state=0)).fit(texts)
    topic = int(np.bincount(get_main_topics(model)).argmax())
    model.split_topic(topic).save(tmp_path / "split.topicdice")
    split = td.load(tmp_path / "split.topicdice")
    assert split.estimator_.background_topic_ == 3 and len(split.components_) == 5
    assert split.estimator_.transform(np.zeros((1, len(split.vocabulary_)))).argmax() == 3
    assert set(split.transform(texts).argmax(axis=1)) == {0, 1, 2, 4}
    assert split.drop_topic(3, data=texts[:40]).estimator_.background_topic_ is None
    with pytest.raises(td.InputError, match="Topic 3 is the background topic"):
        model.merge_topics([0, 3])
    with pytest.raises(td.InputError, match="only the background topic"):
        model.edit(drop=[0, 1, 2])


def test_seed_words_follow_their_topics(texts):
    seeds = {"Fruit": ["apple"], "Tools": ["hammer"], "Birds": ["eagle", "raven"]}
    model = td.TopicModel(td.LDA(4, seed_words=seeds, random_state=0)).fit(texts)
    assert model.edit(drop=0, remove_words="raven").estimator_.seed_words == {0: ["hammer"], 1: ["eagle"]}


def test_a_model_of_counts_is_edited_like_one_of_texts(model, texts):
    counts, words = model.vectorizer_.transform(texts), list(model.vocabulary_)
    operations = {"split": [0], "remove_words": ["apple"]}
    expected = model.edit(**operations).doc_topic_
    assert np.allclose(model.edit(**operations, data=counts).doc_topic_, expected)
    counts_model = td.TopicModel(td.LDA(4, random_state=0)).fit(counts, vocabulary=words)
    edited = counts_model.edit(**operations)
    assert np.array_equal(edited.doc_topic_, edited.transform(counts, vocabulary=words))


def test_a_streamed_fit_is_edited_like_one_in_memory(model, texts):
    streamed = td.TopicModel(td.LDA(4, random_state=0), td.Vectorizer(language="en")).fit(texts, memory="2GB")
    doc_topic = streamed.doc_topic_.copy()
    assert np.allclose(streamed.split_topic(1).doc_topic_, model.split_topic(1).doc_topic_, atol=1e-3)
    assert np.array_equal(streamed.transform(texts), doc_topic)


@pytest.mark.parametrize(
    ("operations", "message"),
    [
        ({}, "No edit was requested"),
        ({"drop": 4}, "no topic 4; give a number from 0 to 3"),
        ({"split": [-1]}, "no topic -1"),
        ({"merge": [[0, "1"]]}, "no topic '1'"),
        ({"merge": [[2, 2]]}, "at least two different topics"),
        ({"merge": [[0, 1], [1, 2]]}, "Topic 1 cannot be both merged with 0 and merged with 2"),
        ({"merge": [[0, 1]], "drop": 1}, "both merged with 0 and dropped"),
        ({"split": [1], "drop": 1}, "both split and dropped"),
        ({"drop": 1, "rename": {1: "Gone"}}, "both dropped and renamed"),
        ({"merge": [[0, 1]], "rename": {0: "A", 1: "B"}}, "cannot be named both 'A' and 'B'"),
        ({"drop": range(4)}, "last topic"),
        ({"split": {0: 1}}, "2 to 50 topics, not 1"),
        ({"split": {0: 50}}, "cannot be split into 50"),
        ({"remove_words": ["aple"]}, "'aple' is not in the model's vocabulary; the closest words are 'apple'"),
        ({"remove_words": ["the"]}, "already left out"),
        ({"remove_words": ["apple,mango"]}, "one by one"),
        ({"drop": 0, "data": ["xylophone"]}, "None of the documents"),
    ],
)
def test_invalid_edits_are_refused(model, operations, message):
    with pytest.raises(td.InputError, match=message):
        model.edit(**operations)


def test_a_loaded_model_needs_data_and_its_file_is_not_overwritten(model, texts, tmp_path):
    model.save(path := tmp_path / "model.topicdice")
    with pytest.raises(td.InputError, match="holds no documents; pass the documents of the fit as data"):
        td.load(path).merge_topics([0, 1])
    with pytest.raises(td.InputError, match="also the input"):
        td.load(path).merge_topics([0, 1], data=texts).save(path)


@pytest.mark.parametrize("estimator", [td.HPLSA(tree=(2, 2), random_state=0), NMF(4, init="nndsvda", tol=0.01)])
def test_other_models_can_only_be_renamed(estimator, texts):
    model = td.TopicModel(estimator).fit(texts)
    assert model.edit(rename={0: "First"}).topics_.names[0] == "First" != model.topics_.names[0]
    for operation in (lambda: model.drop_topic(0), model.suggest_edits):
        with pytest.raises(td.InputError, match="can only be renamed"):
            operation()


def test_suggestions_name_a_duplicate_a_double_topic_and_a_junk_word(model, texts):
    assert [(item.action, item.word) for item in model.suggest_edits()] == [("remove_word", "reuters")]
    clean = model.remove_words("reuters")
    assert not clean.suggest_edits()
    duplicate = td.TopicModel.from_topics(clean.components_[[0, 1, 2, 3, 1]], clean.vocabulary_)
    assert duplicate.suggest_edits(texts).get_operations() == {"merge": [[1, 4]], "split": {}, "remove_words": []}
    (split,) = clean.merge_topics([1, 2]).suggest_edits()
    assert (split.action, split.topics, split.evidence["documents"]) == ("split", [1], [30, 30])


def test_supplied_vectors_follow_the_edits(texts, tmp_path):
    vectors = np.eye(4)[np.arange(len(texts)) % 4] + np.random.default_rng(0).normal(0, 0.1, (len(texts), 4))
    model = td.TopicModel(td.GraphMixture(4, background=False, random_state=0), embeddings=vectors).fit(texts)
    merged = model.edit(merge=[[0, 1]], remove_words="reuters")
    merged._state.merged_parts = {}
    merged.save(tmp_path / "merged.topicdice")
    split = td.load(tmp_path / "merged.topicdice").split_topic(0, data=texts, embeddings=vectors)
    assert np.array_equal(split.doc_topic_, merged.split_topic(0).doc_topic_)
    assert np.array_equal(split.doc_topic_, split.transform(texts, embeddings=vectors))
    with pytest.warns(UserWarning, match="No known words"):
        wordless_topics = split.transform(["xylophone"] * 4, embeddings=np.eye(4)).argmax(axis=1)
    assert np.array_equal(wordless_topics, get_main_topics(split)[:4]) and len(set(wordless_topics)) == 4


def test_the_stored_sample_keeps_its_edits_parts_and_options():
    model = td.load(SAMPLES / "format-1-edited.topicdice")
    assert [edit.get_operations() for edit in model.edits_] == [
        {"merge": [[0, 1]], "split": {2: 2}, "drop": [3], "remove_words": ["reuters"], "rename": {0: "Joined"}}
    ]
    assert model.fit_options_ == {"by": ["shop"], "excerpts": False}
    assert model.topics_.names[0] == "Joined" and model.estimator_.background_topic_ == 2
    assert model.vectorizer_.lexicon_.ignored_words
    texts = {"text": model.generate(40, random_state=0), "shop": ["a", "b"] * 20}
    assert model.split_topic(0, data=pl.DataFrame(texts)).topics_.names[::4] == ["First", "Second"]
