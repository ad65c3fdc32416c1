"""Measurements for docs/classification.md.

python benchmarks/classify.py DATA_DIRECTORY [PART...]

20news, reuters, five, sogou    `classify` beside a tuned linear SVM on tf-idf
paper                           the Reuters table of Hofmann's Fisher-kernel paper
trees                           hierarchical Fisher features beside flat ones
"""

import argparse
import gzip
import json
import time
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rjieba
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

import topicdice as td

FILES = {"20news": "20news/20news", "reuters": "reuters/reuters21578", "sogou": "sogou/sogou"}
FIVE_CATEGORIES = ("earn", "acq", "money-fx", "grain", "crude")
SEEDS = (101, 102, 103)
LABEL_DIVISORS = (20, 10, 5, 1)  # divisors of the number of training labels
PUBLISHED = {
    "SVM": ("4.20 | 3.27 | 2.67 | 1.81", "3.05 | 2.78 | 2.35 | 1.79"),
    "kNN": ("4.75 | 4.47 | 4.14 | 3.16", "4.05 | 3.79 | 3.57 | 2.78"),
}
NEIGHBOR_COUNT = 9


def read_rows(data_directory: Path, name: str) -> list[dict[str, Any]]:
    with gzip.open(data_directory / f"{FILES[name]}.jsonl.gz", "rt", encoding="utf-8") as lines:
        rows = list(map(json.loads, lines))
    if name == "reuters":
        return [row | {"text": f"{row['title']}\n{row['text']}"} for row in rows]
    if name == "sogou":  # every fourth document
        return [row | {"split": "train" if number % 3 else "test"} for number, row in enumerate(rows[::4])]
    return rows


def sample_rows(train: np.ndarray, label_divisor: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).permutation(train)[: len(train) // label_divisor]


def compute_calibration_error(confidences: np.ndarray, is_correct: np.ndarray) -> float:
    """The mean gap between confidence and accuracy in ten bins of equal size."""
    bins = np.array_split(np.argsort(confidences), 10)
    return np.mean([abs(confidences[indices].mean() - is_correct[indices].mean()) for indices in bins])


def compare_with_svm(data_directory: Path, corpus_name: str) -> None:
    rows = read_rows(data_directory, "reuters" if corpus_name == "five" else corpus_name)
    if corpus_name == "reuters":
        rows = [row | {"label": row["topics"][0]} for row in rows if len(row["topics"]) == 1]
    tasks = (
        [[name in row["topics"] for row in rows] for name in FIVE_CATEGORIES]
        if corpus_name == "five"
        else [[r["label"] for r in rows]]
    )
    texts, is_train = np.array([row["text"] for row in rows], object), np.array([r["split"] == "train" for r in rows])
    tokenizer_options = {"tokenizer": rjieba.cut, "token_pattern": None} if corpus_name == "sogou" else {}
    weights = TfidfVectorizer(sublinear_tf=True, min_df=2, **tokenizer_options).fit_transform(texts)
    print("| Corpus | Labels | SVM | SVM, weights tuned | Ours | Fewer errors | CV | 100 - confidence | Gap | CPU s |")
    for label_divisor, seeds in ((20, SEEDS[:1] if corpus_name == "five" else SEEDS), (1, SEEDS[:1])):
        results = []
        for labels, seed in ((np.array(task), seed) for task in tasks for seed in seeds):
            labeled_rows = sample_rows(np.flatnonzero(is_train), label_divisor, seed)
            unlabeled_rows, start = np.setdiff1d(np.arange(len(rows)), labeled_rows), time.process_time()
            classification = td.classify(
                texts[labeled_rows].tolist(), texts[unlabeled_rows].tolist(), labels[labeled_rows], n_jobs=1
            )
            seconds, test_mask = time.process_time() - start, ~is_train[unlabeled_rows]
            is_correct, confidences = (
                (classification.labels == labels[unlabeled_rows])[test_mask],
                classification.confidences[test_mask],
            )
            errors = [
                1 - accuracy
                for accuracy in (*score_tuned_svms(weights, labels, labeled_rows, ~is_train), is_correct.mean())
            ]
            errors += [
                1 - classification.accuracy,
                1 - confidences.mean(),
                compute_calibration_error(confidences, is_correct),
            ]
            results.append([*100 * np.array(errors), seconds])
        plain_error, weighted_error, topicdice_error, *other_figures = np.mean(results, axis=0)
        error_reduction, other_figures = (
            f"{1 - topicdice_error / plain_error:.0%}, {1 - topicdice_error / weighted_error:.0%}",
            " | ".join(f"{x:.1f}" for x in other_figures),
        )
        print(
            f"| {corpus_name} | {len(labeled_rows):,} | {plain_error:.2f} | {weighted_error:.2f} | "
            f"{topicdice_error:.2f} | {error_reduction} | {other_figures} |"
        )


def score_tuned_svms(weights: Any, labels: np.ndarray, labeled_rows: np.ndarray, test: np.ndarray) -> list[float]:
    """Accuracy with C chosen by cross-validation, and with the class weights chosen too."""
    weights, grid = (
        weights[:, np.unique(weights[labeled_rows].indices)],
        {"C": [1, 10, 100], "class_weight": [None, "balanced"]},
    )
    svm, folds = LinearSVC(dual=True, tol=0.05, random_state=0), KFold(3)
    trials = GridSearchCV(svm, grid, cv=folds, refit=False).fit(weights[labeled_rows], labels[labeled_rows]).cv_results_
    ranked = [trials["params"][index] for index in np.argsort(-trials["mean_test_score"], kind="stable")]
    selected_parameters = next(parameters for parameters in ranked if parameters["class_weight"] is None), ranked[0]
    return [
        svm.set_params(**parameters).fit(weights[labeled_rows], labels[labeled_rows]).score(weights[test], labels[test])
        for parameters in selected_parameters
    ]


def compute_svm_error(features: Any, labels: np.ndarray, labeled_rows: np.ndarray, test: np.ndarray) -> float:
    svm = LinearSVC(C=10, dual=True, tol=0.05, random_state=0).fit(features[labeled_rows], labels[labeled_rows])
    return 100 * (1 - svm.score(features[test], labels[test]))


def reproduce_paper(data_directory: Path) -> None:
    rows = read_rows(data_directory, "reuters")
    counts = td.Vectorizer().fit_transform(row["text"] for row in rows)
    labels = np.array([[name in row["topics"] for name in FIVE_CATEGORIES] for row in rows])
    fisher = partial(td.FisherKernel, [1, FrozenEstimator(td.PLSA(64, random_state=0).fit(counts))])
    kernels = {
        "tf-idf": TfidfTransformer(),
        "Fisher, the paper's sum": fisher(normalize=False),
        "Fisher, default": fisher(),
        "Fisher, diagonal": fisher(information="diagonal"),
    }
    errors: dict[tuple[str, str], Any] = defaultdict(lambda: defaultdict(list))
    for name, kernel in kernels.items():
        features = normalize(kernel.fit_transform(counts))
        for train, test in KFold(10, shuffle=True, random_state=0).split(labels):
            gram = (features[test] @ features.T).toarray()
            for label_divisor in LABEL_DIVISORS:
                labeled_rows = sample_rows(train, label_divisor, test[0])
                errors["SVM", name][label_divisor] += [
                    compute_svm_error(features, values, labeled_rows, test) for values in labels.T
                ]
                nearest = labeled_rows[np.argpartition(-gram[:, labeled_rows], NEIGHBOR_COUNT)[:, :NEIGHBOR_COUNT]]
                errors["kNN", name][label_divisor].append(
                    100 * ((labels[nearest].mean(axis=1) > 0.5) != labels[test]).mean()
                )
    print("| Classifier | Kernel | 1/20 | 1/10 | 1/5 | All |")
    for method, (plain_error, fisher_errors) in PUBLISHED.items():
        print(f"| {method} | Published, plain | {plain_error} |\n| {method} | Published, Fisher | {fisher_errors} |")
        for name in kernels:
            print(f"| {method} | {name} |", *(f"{np.mean(values):.2f} |" for values in errors[method, name].values()))


def compare_tree_features(data_directory: Path) -> None:
    rows = read_rows(data_directory, "20news")
    counts, labels = td.Vectorizer().fit_transform(row["text"] for row in rows), np.array([r["label"] for r in rows])
    train, test = (np.flatnonzero([row["split"] == name for row in rows]) for name in ("train", "test"))
    print("| Model | 1/20 | 1/5 |")
    for model in (td.PLSA(36), td.HPLSA(tree=(6, 6)), td.UnigramMixture(36), td.MASHA(tree=(6, 6))):
        errors = defaultdict(list)
        for seed in SEEDS:
            features = td.FisherKernel([1, model], random_state=seed).fit_transform(counts)
            for label_divisor in (20, 5):
                errors[label_divisor].append(
                    compute_svm_error(features, labels, sample_rows(train, label_divisor, seed), test)
                )
        print(f"| `{model!r}` |", *(f"{np.mean(values):.1f} |" for values in errors.values()))


def main() -> None:
    benchmarks = {name: partial(compare_with_svm, corpus_name=name) for name in (*FILES, "five")} | {
        "paper": reproduce_paper,
        "trees": compare_tree_features,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(benchmarks))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.parts:
        benchmarks[name](arguments.data)


if __name__ == "__main__":
    main()
