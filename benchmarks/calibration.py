"""Coverage, null rejection rate and power of the group statistics, on the topic proportions of real fits.

    python benchmarks/calibration.py CORPUS... [--repeats 100]

Each corpus is a file with a column `text`. Its documents are the population from which groups are drawn at random.
"""

import warnings
from argparse import ArgumentParser
from collections.abc import Callable

import numpy as np
import polars as pl

import topicdice as td
from topicdice.metrics.effects import estimate_means, estimate_proportions, sum_moments
from topicdice.metrics.regression import Regression
from topicdice.pipeline.scores import assign_with_columns

GROUP_SIZES, LEVEL_SIZES = (2, 5, 10, 20, 50, 200, 1000), (5, 10, 20, 50, 200)
SAMPLE_SIZE, CLUSTER_SIZE, PLANTED_FRACTION = 1000, 20, 0.2


class Simulation:
    def __init__(self, path: str, repeats: int) -> None:
        model = td.TopicModel(td.LDA(20, random_state=0)).fit(path, text="text")
        results, _ = assign_with_columns(model._state, None, {})
        nonempty = results.tokens > 0
        self.proportions, self.tokens = results.doc_topic[nonempty], results.tokens[nonempty].astype(float)
        self.smoothed_proportions = model.doc_topic_[nonempty]
        self.repeats, self.rng = repeats, np.random.default_rng(0)

    def measure_proportion_coverage(self, size: int, weights: np.ndarray) -> float:
        group_count = 3 * self.repeats
        rows, group_indices = (
            self.rng.integers(len(weights), size=group_count * size),
            np.repeat(np.arange(group_count), size),
        )
        _, low, high = estimate_proportions(
            sum_moments(self.proportions[rows], weights[rows, None], group_indices, group_count)
        )
        expected = weights @ self.proportions / weights.sum()
        return float(np.mean((low <= expected) & (expected <= high)))

    def measure_mean_coverage(self, size: int) -> float:
        """The column is a J-shaped star rating that is unrelated to the topics."""
        stars, probabilities, covered = np.arange(1.0, 6), [0.15, 0.05, 0.1, 0.2, 0.5], []
        for _ in range(3 * self.repeats):
            weights = self.smoothed_proportions[self.rng.integers(len(self.tokens), size=size)]
            _, low, high = estimate_means(sum_moments(self.rng.choice(stars, (size, 1), p=probabilities), weights))
            if not np.isnan(low).any():
                covered.append((low <= stars @ probabilities) & (stars @ probabilities <= high))
        return float(np.mean(covered))

    def measure_rejection_rate(self, size: int, clusters: str | None = None, *, planted: bool = False) -> float:
        """A cluster has one main topic. The level cuts "across" the clusters, or consists of "whole" clusters."""
        p_values = []
        for repeat in range(self.repeats):
            rows, level = self.rng.integers(len(self.tokens), size=SAMPLE_SIZE), np.arange(SAMPLE_SIZE) < size
            ranks = np.argsort(
                np.argsort(self.smoothed_proportions[rows].argmax(axis=1) + self.rng.random(SAMPLE_SIZE))
            )
            cluster = ranks // (5 if clusters == "whole" else CLUSTER_SIZE)
            if clusters == "whole":
                level = self.rng.permutation(SAMPLE_SIZE // 5)[cluster] < size // 5
            if planted:  # some of the level's documents are replaced by documents with one main topic
                topic = self.smoothed_proportions[rows[-1 - repeat % 100]].argmax()
                count = round(size * PLANTED_FRACTION)
                rows[:count] = self.rng.choice(np.flatnonzero(self.smoothed_proportions.argmax(axis=1) == topic), count)
            covariates = {"level": level * 1.0} | ({"cluster": cluster} if clusters else {})
            fit = Regression(
                self.proportions[rows], covariates, "level", clusters and "cluster", lengths=self.tokens[rows]
            )
            column = fit.coefficients.filter(pl.col("term") == "level")["p_value"].to_numpy()
            p_values += [column[topic]] if planted else column.tolist()
        return float(np.mean(np.array(p_values) < 0.05))


def print_row(label: str, sizes: tuple[int, ...], measure: Callable[[int], float]) -> None:
    print(f"  {label:<28}" + "".join(f"{size:>6}: {100 * measure(size):5.1f}%" for size in sizes), flush=True)


def print_results(simulation: Simulation) -> None:
    ones, tokens = np.ones_like(simulation.tokens), simulation.tokens
    print_row("coverage, shares", GROUP_SIZES, lambda size: simulation.measure_proportion_coverage(size, ones))
    print_row(
        "coverage, shares by tokens", GROUP_SIZES, lambda size: simulation.measure_proportion_coverage(size, tokens)
    )
    print_row("coverage, means", GROUP_SIZES, simulation.measure_mean_coverage)
    print_row("null, no clusters", LEVEL_SIZES, simulation.measure_rejection_rate)
    print_row("null, across clusters", LEVEL_SIZES, lambda size: simulation.measure_rejection_rate(size, "across"))
    print_row("null, whole clusters", LEVEL_SIZES, lambda size: simulation.measure_rejection_rate(size, "whole"))
    print_row("power", LEVEL_SIZES, lambda size: simulation.measure_rejection_rate(size, planted=True))


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+")
    parser.add_argument("--repeats", type=int, default=100)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for corpus in arguments.corpora:
        print(corpus)
        print_results(Simulation(corpus, arguments.repeats))
