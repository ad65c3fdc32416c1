import numpy as np
import pytest
from sklearn.metrics import average_precision_score, ndcg_score

from topicdice import InputError
from topicdice.metrics.retrieval import (
    compute_average_precision,
    compute_ndcg,
    compute_nine_point_precision,
    retrieval_scores,
)

RANKING = list(map(str, range(1, 41)))


def test_a_perfect_ranking_scores_one():
    assert retrieval_scores({"q": RANKING}, {"q": {"1": 3, "2": 2, "3": 1}}) == (1, 1, 1, 1, 1)


@pytest.mark.parametrize("rank", [1, 3, 40])
def test_single_relevant_document_scores_reciprocal_rank(rank):
    assert compute_nine_point_precision(RANKING, {str(rank): 1}) == pytest.approx(1 / rank)


@pytest.mark.parametrize("seed", range(8))
def test_metrics_match_definitions(seed):
    grades = np.random.default_rng(seed).choice([0, 0, 0, 1, 2], 40)
    judgments, scores, hit_counts = dict(zip(RANKING, grades, strict=True)), -np.arange(40), np.cumsum(grades > 0)
    assert compute_average_precision(RANKING, judgments) == pytest.approx(average_precision_score(grades > 0, scores))
    assert compute_ndcg(RANKING, judgments) == pytest.approx(ndcg_score([grades], [scores], k=10))
    interpolated_precisions = [
        (hit_counts / np.arange(1, 41))[10 * hit_counts >= level * hit_counts[-1]].max() for level in range(1, 10)
    ]
    assert compute_nine_point_precision(RANKING, judgments) == pytest.approx(np.mean(interpolated_precisions))


def test_scores_unranked_documents_and_zero_grades():
    scores = retrieval_scores({"a": ["x", "y"], "b": [], "unjudged": ["x"]}, {"a": {"x": 0, "y": 1}, "b": {"x": 1}})
    assert scores == pytest.approx((2, 0.25, 0.5 / np.log2(3), 0.25, 0.5))
    assert compute_nine_point_precision(["x"], {"x": 1, "absent": 1}) == pytest.approx(5 / 9)
    with pytest.raises(InputError, match="same query ids"):
        retrieval_scores({"a": ["x"]}, {"b": {"x": 1}})
