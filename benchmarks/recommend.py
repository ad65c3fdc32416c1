"""Measurements for docs/recommendation.md: python benchmarks/recommend.py DATA_DIRECTORY

A fifth of the user-item pairs are held out. ALS is tuned on a separate split, and then all recommenders run on the same
three further splits. Times are for fitting and for the top 20 of every user, from a matrix in memory.
"""

import argparse
import itertools
import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp
from implicit.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

import topicdice as td

TABLES = {"movielens": "ratings.csv.gz", "lastfm": "user_artists.csv.gz"}
TOP_COUNT, THREADS, SPLIT_SEEDS = 20, 2, (101, 102, 103)
FACTORS = (32, 64, 128)
GRID = [
    {"logs": logs, "regularization": penalty, "alpha": alpha}
    for logs, (penalty, alpha) in itertools.product(
        (False, True), ((10, 3), (30, 5), (30, 10), (60, 10), (60, 20), (100, 20), (100, 40), (200, 80))
    )
]


def split_table(path: Path, seed: int) -> tuple[Any, Any]:
    table = pl.read_csv(path).to_numpy()
    users, items = (np.unique(table[:, column], return_inverse=True)[1].astype(np.int32) for column in (0, 1))
    test_mask, shape = np.random.default_rng(seed).random(len(table)) < 0.2, (users.max() + 1, items.max() + 1)
    train, test = (
        sp.csr_matrix((table[mask, 2], (users[mask], items[mask])), shape, np.float32)
        for mask in (~test_mask, test_mask)
    )
    return train, test


def compute_recall(items: np.ndarray, test: Any) -> float:
    relevant_counts = np.diff(test.indptr)
    hits = (test[np.arange(len(items))[:, None], items.astype(int)].toarray() > 0).sum(axis=1)
    return float((hits[relevant_counts > 0] / relevant_counts[relevant_counts > 0]).mean())


def run_als(train: Any, logs: bool, threads: int = THREADS, **settings: Any) -> Iterator[Any]:
    """Yield the fitted model and then its recommendations, so that both steps can be timed."""
    weights = train.copy()
    weights.data = np.log1p(train.data) / np.log1p(train.data).mean() if logs else np.ones_like(train.data)
    with threadpool_limits(1, "blas"):  # implicit requires single-threaded BLAS
        model = AlternatingLeastSquares(**settings, num_threads=threads, random_state=0)
        yield model.fit(weights, show_progress=False)
        yield model.recommend(np.arange(train.shape[0]), weights, TOP_COUNT)[0]


def run_topicdice(train: Any, model: Any = None) -> Iterator[Any]:
    yield (recommender := td.Recommender(model, n_jobs=THREADS).fit(train))
    yield recommender.recommend_all(TOP_COUNT).items


def measure_recommender(
    run_recommender: Callable[..., Iterator[Any]], train: Any, test: Any
) -> tuple[float, float, float]:
    steps, start = run_recommender(train), time.perf_counter()
    next(steps)
    fit_end_time = time.perf_counter()
    (items,) = steps
    end_time = time.perf_counter()
    return compute_recall(items, test), fit_end_time - start, end_time - start


def tune_als(path: Path) -> list[dict[str, Any]]:
    """The best settings for each number of factors."""
    train, test = split_table(path, 100)
    grids = ([settings | {"factors": factors} for settings in GRID] for factors in FACTORS)
    return [
        max(grid, key=lambda candidate: measure_recommender(partial(run_als, threads=1, **candidate), train, test)[0])
        for grid in grids
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tuned", type=Path, help="a JSON file that keeps ALS's settings between runs")
    arguments = parser.parse_args()
    paths, cache_path = {name: arguments.data / name / file for name, file in TABLES.items()}, arguments.tuned
    tuned = (
        json.loads(cache_path.read_text())
        if cache_path and cache_path.exists()
        else {name: tune_als(paths[name]) for name in paths}
    )
    if cache_path:
        cache_path.write_text(json.dumps(tuned))
    print("| Table | Entrant | Recall@20 | Fit, seconds | With top 20 for all, seconds |\n|---|---|--:|--:|--:|")
    for name, path in paths.items():
        recommenders = {"`Recommender()`": run_topicdice}
        recommenders |= {
            f"`Recommender({model!r})`": partial(run_topicdice, model=model) for model in (td.PLSA(64), td.LDA(64))
        }
        recommenders |= {f"ALS {settings}": partial(run_als, **settings) for settings in tuned[name]}
        splits = [split_table(path, seed) for seed in SPLIT_SEEDS]
        for label, run_recommender in recommenders.items():
            measure_recommender(run_recommender, *splits[0])  # loads compiled code
            mean_recall, fit_seconds, total_seconds = np.mean(
                [measure_recommender(run_recommender, *matrices) for matrices in splits], axis=0
            )
            print(f"| {name} | {label} | {mean_recall:.3f} | {fit_seconds:.3f} | {total_seconds:.3f} |", flush=True)


if __name__ == "__main__":
    main()
