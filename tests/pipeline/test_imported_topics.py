import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer

import topicdice as td


def test_imported_sklearn_model_preserves_topics_and_inference(text_factory, tmp_path):
    texts, vectorizer = text_factory("fruit", "tools", "birds"), CountVectorizer()
    source_model = LatentDirichletAllocation(3, random_state=0).fit(counts := vectorizer.fit_transform(texts))
    model = td.TopicModel.from_topics(
        source_model.components_, vectorizer.vocabulary_, doc_topic_prior=source_model.doc_topic_prior_
    )
    assert_allclose(model.components_ * source_model.components_.sum(axis=1, keepdims=True), source_model.components_)
    assert_allclose(model.transform(texts), source_model.transform(counts), atol=0.02)
    model.save(tmp_path / "m")
    assert_array_equal(td.load(tmp_path / "m").transform(texts), model.transform(texts))
    assert model.evaluate(texts).scores["perplexity"] < len(vectorizer.vocabulary_)
    assert model.refresh(texts).topics_.names == model.topics_.names


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_imported_gensim_model_preserves_topics_and_inference(text_factory):
    gensim = pytest.importorskip("gensim", reason="gensim has no build for this Python")
    tokens = [text.split() for text in text_factory("fruit", "tools", "birds")]
    dictionary = gensim.corpora.Dictionary(tokens)
    corpus = list(map(dictionary.doc2bow, tokens))
    source_model = gensim.models.LdaModel(corpus, 3, dictionary, passes=20, random_state=1)
    model = td.TopicModel.from_topics(source_model.get_topics(), dictionary, doc_topic_prior=source_model.alpha)
    assert model.top_words(3) == [[word for word, _ in source_model.show_topic(topic, 3)] for topic in range(3)]
    gamma = source_model.inference(corpus)[0]
    for data in (tokens, corpus, list(map(" ".join, tokens))):
        assert_allclose(model.transform(data), gamma / gamma.sum(axis=1, keepdims=True), atol=0.03)


def test_imported_phrases_and_uppercase_words_match_text():
    model = td.TopicModel.from_topics(np.eye(4), ["new york", "climate_change", "NASA", "經濟"])
    texts = ["In New York", "climate change!", "Nasa", "這個經濟"]
    assert model.transform(texts).argmax(axis=1).tolist() == [0, 1, 2, 3]


def test_stop_words_are_counted_only_if_in_imported_vocabulary():
    results = td.TopicModel.from_topics(np.eye(2), ["fox", "The"]).assign(["The fox and the hen were with 我们"])
    assert (results.tokens.tolist(), results.unknown.tolist()) == ([3], [1])


@pytest.mark.parametrize(
    ("topics", "message"),
    [
        (np.ones((3, 2)), "topics in the rows"),
        (-np.ones((2, 3)), "non-negative"),
        ([[1, 1, 1], [0, 0, 0]], "all zeros"),
    ],
)
def test_rejects_invalid_topic_matrix(topics, message):
    with pytest.raises(td.InputError, match=message):
        td.TopicModel.from_topics(topics, ["a", "b", "c"])
