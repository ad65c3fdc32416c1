import numpy as np
import pytest
import scipy.sparse as sp

import topicdice as td
from topicdice.core.flag_names import CATCH_ALL, NOISE, SINGLE_DOCUMENT, UNUSED, is_noise
from topicdice.metrics.diagnostics import flag_topics, suggest_topic_count


def fit_flags(counts, topic_count):
    model = td.LDA(topic_count, random_state=0).fit(counts := sp.csr_array(counts))
    return flag_topics(model.components_, counts, model.doc_topic_)


def test_flags_near_duplicate_unused_and_single_document_topics():
    rng = np.random.default_rng(0)
    topics = np.kron(np.eye(5), np.ones(40) / 40)[[0, 1, 1, 2, 3, 4]]
    assignments = np.repeat([0, 1, 2, 3, 5], 30)
    counts = rng.multinomial(30, topics[assignments])
    counts[assignments == 3] = counts[assignments == 3][0]
    flags = flag_topics(topics, sp.csr_array(counts), np.eye(6)[assignments])
    assert flags == [[], ["near-copy of topic 2"], ["near-copy of topic 1"], [SINGLE_DOCUMENT], [UNUSED], []]


@pytest.mark.parametrize("mean_length", [6, 150])
def test_independent_words_are_noise_at_skewed_document_lengths(mean_length):
    rng = np.random.default_rng(1)
    frequencies = 1 / np.arange(10, 610)
    lengths = 2 + rng.lognormal(np.log(mean_length), 0.8, 400).astype(int)
    flags = fit_flags(rng.multinomial(lengths, frequencies / frequencies.sum()), 8)
    assert sum(map(is_noise, flags)) >= 7 and suggest_topic_count(flags, 400) == 2


@pytest.mark.parametrize(("length", "prior"), [(8, 0.05), (3000, 1.0)])
def test_planted_topics_are_not_flagged_even_if_every_document_has_every_word(length, prior):
    counts = td.LDA.from_parameters([[1] * 200] * 4, prior, 0.05).sample(300, length, new_topics=True, random_state=0)
    flags = fit_flags(counts.counts, 4)
    assert flags == [[]] * 4 and suggest_topic_count(flags, 300) is None


def test_background_topic_gets_catch_all_flag():
    topics = np.kron(np.eye(5), np.ones(30) / 30)
    doc_topic = 0.5 * np.eye(5)[np.arange(400) % 4] + 0.5 * np.eye(5)[4]
    counts = np.random.default_rng(0).multinomial(30, doc_topic @ topics)
    assert flag_topics(topics, sp.csr_array(counts), doc_topic) == [[], [], [], [], [CATCH_ALL]]


def test_a_frequent_short_answer_is_not_flagged():
    topics = np.array([[0.98] + [0.001] * 20, [0] + [0.1] * 10 + [0] * 10, [0] * 11 + [0.1] * 10])
    assignments = np.repeat([0, 1, 2], [300, 50, 50])
    counts = np.random.default_rng(0).multinomial(5, topics[assignments])
    counts[:300] = np.eye(21)[0]
    assert flag_topics(topics, sp.csr_array(counts), np.eye(3)[assignments]) == [[], [], []]


def test_the_suggestion_is_bounded_by_unflagged_topics_and_by_documents():
    flags = [[NOISE]] * 12 + [[]] * 8
    assert [suggest_topic_count(flags, document_count) for document_count in (1000, 50)] == [8, 5]
