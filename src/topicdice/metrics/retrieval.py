"""Ranking metrics from relevance judgments, as defined by trec_eval."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from topicdice.core.errors import InputError

Grades = Mapping[str, float]  # by document id; a grade above 0 means relevant


class RetrievalScores(NamedTuple):
    """Means over the judged queries, each from 0 to 1."""

    queries: int
    map: float
    ndcg_at_10: float
    nine_point: float
    nine_point_all_judged: float  # with every judged document taken as relevant, even at grade 0

    def to_json(self) -> dict[str, float]:
        return dict(zip(("queries", "map", "ndcg_at_10", "nine_point", "nine_point_all_judged"), self, strict=True))

    def __str__(self) -> str:
        lines = [
            f"queries     {self.queries}",
            f"MAP         {self.map:.4f}",
            f"nDCG@10     {self.ndcg_at_10:.4f}",
            f"nine-point  {self.nine_point:.4f}",
        ]
        if self.nine_point_all_judged != self.nine_point:
            lines.append(f"nine-point  {self.nine_point_all_judged:.4f}  with every judged pair counted as relevant")
        return "\n".join(lines)


def retrieval_scores(rankings: Mapping[str, Sequence[str]], judgments: Mapping[str, Grades]) -> RetrievalScores:
    """Score the ranked document ids of each query. Queries without a judgment or without a ranking are omitted."""
    pairs = [(ranking, judgments[query]) for query, ranking in rankings.items() if judgments.get(query)]
    if not pairs:
        raise InputError("None of the queries has a judgment; check that both files use the same query ids.")
    scores = [
        (
            compute_average_precision(*pair),
            compute_ndcg(*pair),
            compute_nine_point_precision(*pair),
            compute_nine_point_precision(pair[0], dict.fromkeys(pair[1], 1)),
        )
        for pair in pairs
    ]
    return RetrievalScores(len(pairs), *np.mean(scores, axis=0).tolist())


def compute_average_precision(ranking: Sequence[str], grades: Grades) -> float:
    """Return the mean of the precision at each relevant document. An unranked document contributes 0."""
    return float(_compute_precisions(ranking, grades).mean())


def compute_nine_point_precision(ranking: Sequence[str], grades: Grades) -> float:
    """Return the mean interpolated precision at the recall levels from 10% to 90%."""
    interpolated_precisions = np.maximum.accumulate(_compute_precisions(ranking, grades)[::-1])[::-1]
    return float(interpolated_precisions[(np.arange(1, 10) * len(interpolated_precisions) - 1) // 10].mean())


def compute_ndcg(ranking: Sequence[str], grades: Grades, depth: int = 10) -> float:
    """Return the sum of grade / log2(rank + 1) down to `depth`, divided by that of the ideal ranking."""

    def compute_dcg(ranked_grades: list[float]) -> float:
        return float((np.maximum(ranked_grades, 0) / np.log2(np.arange(len(ranked_grades)) + 2)).sum())

    ideal_dcg = compute_dcg(sorted(grades.values(), reverse=True)[:depth])
    return compute_dcg([grades.get(document, 0) for document in ranking[:depth]]) / ideal_dcg if ideal_dcg else 0.0


def _compute_precisions(ranking: Sequence[str], grades: Grades) -> NDArray[np.float64]:
    """Return the precision at the rank of each relevant document."""
    ranks = np.array([rank for rank, document in enumerate(ranking, 1) if grades.get(document, 0) > 0])
    precisions = np.zeros(max(1, sum(grade > 0 for grade in grades.values())))
    precisions[: len(ranks)] = np.arange(1, len(ranks) + 1) / ranks
    return precisions
