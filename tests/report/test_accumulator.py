import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from topicdice.pipeline.transform import count_batches
from topicdice.report import accumulator
from topicdice.report.accumulator import ReportAccumulator


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(accumulator, "MAX_SCORE_SAMPLE_CELLS", 900)
    monkeypatch.setattr(accumulator, "MAX_GROUP_SAMPLE_DOCUMENTS", 100)


def build_accumulator(model, rows, batch_size, first_row=0):
    result = ReportAccumulator(model.vectorizer_, 3, ["Year:5"], first_row)
    for start in range(0, len(rows), batch_size):
        [(batch, counts)] = count_batches(model._state, rows[start : start + batch_size], {}, [])
        result.add(batch, counts, batch.build_results(counts, model.estimator_.transform(counts.matrix)))
    return result


@pytest.mark.parametrize("split", [None, 20])
def test_result_is_independent_of_batches_and_merges(rows, model_factory, split):
    model = model_factory(rows, split=split)
    reference = build_accumulator(model, rows, len(rows))
    partial_results = [
        pickle.loads(pickle.dumps(build_accumulator(model, rows[start : start + 120], 50, start)))
        for start in (0, 120, 240)
    ]
    for other in (
        build_accumulator(model, rows, 33),
        partial_results[0].merge(partial_results[1].merge(partial_results[2])),
    ):
        for topic in range(3):
            actual, expected = (accumulator.examples.get_records(topic) for accumulator in (other, reference))
            assert [(*example[:4], copies) for example, copies in actual] == [
                (*example[:4], copies) for example, copies in expected
            ]
        assert (other.documents, other.passages, other.tokens) == (
            reference.documents,
            reference.passages,
            reference.tokens,
        )
        assert_allclose(other.topic_tokens, reference.topic_tokens)
        assert_array_equal(
            other.score_sample.concatenate_field("counts").toarray(),
            reference.score_sample.concatenate_field("counts").toarray(),
        )
        assert_array_equal(other.get_group_sample()[0], reference.get_group_sample()[0])
        assert_array_equal(other.get_group_sample()[1].doc_topic, reference.get_group_sample()[1].doc_topic)


def test_samples_are_bounded_and_uniform(model, rows):
    result = build_accumulator(model, rows * 5, 300)
    sampled_rows, proportions = result.get_group_sample()
    assert 800 < result.score_sample.concatenate_field("counts").nnz <= 900 and 85 < len(proportions.tokens) <= 100
    year_bins = [(rows[row % len(rows)]["year"] - 2010) // 5 for row in sampled_rows]
    assert_allclose(np.bincount(year_bins) / len(proportions.tokens), [5 / 12, 5 / 12, 2 / 12], atol=0.05)


def test_orders_ties_by_row_and_excludes_empty_documents(model, topic_indices):
    rows = [{"text": "violin harp" + "." * (row % 44) if row % 2 else "zzyzx", "year": 2000} for row in range(60)]
    examples = build_accumulator(model, rows, 14).examples.get_records(topic_indices["music"])
    assert [(example.row, copies) for example, copies in examples] == [(row, 1 + (row < 16)) for row in range(1, 40, 2)]
