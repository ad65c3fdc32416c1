import numpy as np
import pytest
import scipy.sparse as sp

import topicdice as td

MEASURES = {"umass": 10**6, "npmi": 10, "c_v": 110}
TOPICS = [["a", "b", "c", "d"], ["e", "c", "f"]]


def sample_texts(max_length, text_count=60):
    rng = np.random.default_rng(0)
    probabilities = np.r_[np.full(6, 0.01), 0.94]
    return [
        rng.choice(list("abcdefx"), rng.integers(max_length + 1), p=probabilities).tolist() for _ in range(text_count)
    ]


def compute_reference_score(topic, texts, measure, window_size):
    windows = [set(text[i : i + window_size]) for text in texts for i in range(max(len(text) - window_size + 1, 1))]
    p = np.array([[np.mean([{a, b} <= window for window in windows]) for b in topic] for a in topic])
    pairs = [(i, j) for i in range(len(topic)) for j in range(i)]
    m = np.log((p + 1e-12) / np.outer(p.diagonal(), p.diagonal())) / -np.log(p + 1e-12)
    if measure == "umass":
        return np.mean([np.log((p[i, j] + 1e-12) / p[j, j]) for i, j in pairs])
    if measure == "npmi":
        return np.mean([m[i, j] for i, j in pairs])
    return np.mean([row @ m.sum(axis=0) / np.linalg.norm(row) / np.linalg.norm(m.sum(axis=0)) for row in m])


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize(("max_length", "text_count"), [(10, 400), (200, 30)])
def test_scores_match_definition_and_ignore_corpus_duplication(measure, max_length, text_count):
    texts = sample_texts(max_length, text_count)
    expected = [compute_reference_score(topic, texts, measure, MEASURES[measure]) for topic in TOPICS]
    assert td.metrics.coherence(TOPICS, texts, measure, per_topic=True) == pytest.approx(expected, abs=1e-9)
    assert td.metrics.coherence(TOPICS, texts * 2, measure) == pytest.approx(np.mean(expected), abs=1e-9)


@pytest.mark.parametrize(
    ("measure", "expected"), [("umass", -2.881336996237), ("npmi", 0.221466518497), ("c_v", 0.685393391016)]
)
def test_scores_match_gensim_reference(measure, expected):
    texts = [text.split() for text in ("a b c", "a b x a", "", "c d e f", "e f", "d a x", "x x", "b c e")]
    assert td.metrics.coherence(TOPICS, texts, measure) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("measure", MEASURES)
def test_document_coherence_matches_text_coherence(measure):
    texts = sample_texts(80)
    X = sp.csr_array([[text.count(word) for word in "abcdefx"] for text in texts])
    actual = td.metrics.document_coherence([[5, 4, 3, 0, 0, 0, 0], [0, 0, 4, 0, 5, 3, 0]], X, measure, n_words=3)
    assert actual == pytest.approx(td.metrics.coherence([["a", "b", "c"], TOPICS[1]], texts, measure, window=999))


def test_npmi_is_one_for_perfect_cooccurrence():
    assert td.metrics.coherence([["a", "b"]], [["a", "b"], ["x"]], "npmi") == pytest.approx(1)


def test_warns_if_words_occur_in_every_window():
    with pytest.warns(UserWarning, match="every window"):
        td.metrics.coherence([["a", "b"]], [["a", "b"]], "npmi")


@pytest.mark.parametrize("measure", MEASURES)
def test_omits_absent_word_with_warning(measure):
    texts = sample_texts(40)
    with pytest.warns(UserWarning, match="zzyzx"):
        score = td.metrics.coherence([["a", "zzyzx", "b"]], texts, measure)
    assert score == td.metrics.coherence([["a", "b"]], texts, measure)
    with pytest.raises(ValueError, match="topic 1"):
        td.metrics.coherence([["a", "b"], ["a", "zzyzx"]], texts, measure)


@pytest.mark.parametrize(
    ("topics", "texts", "measure"),
    [(TOPICS, ["a b c"], "npmi"), (["a", "b"], [["a"]], "npmi"), (TOPICS, [], "npmi"), (TOPICS, [["a"]], "c_uci")],
)
def test_rejects_invalid_input(topics, texts, measure):
    with pytest.raises(td.InputError, match="must be"):
        td.metrics.coherence(topics, texts, measure)
