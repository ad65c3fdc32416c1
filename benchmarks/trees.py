"""Topic trees on 20 Newsgroups, beside tomotopy's hLDA and hPAM and beside naive Bayes.

python benchmarks/trees.py DATA_DIRECTORY [--parts ours hlda hpam labels]
"""

import argparse
import gzip
import json
import time
from pathlib import Path

import numpy as np
from evaluator import read_counts
from sklearn.metrics import log_loss
from sklearn.metrics import normalized_mutual_info_score as nmi
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB

import topicdice as td

SEEDS = range(3)
SWEEPS = {"hlda": 200, "hpam": 300}
ALPHAS = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1]
# Six broad subjects, by the start of a newsgroup's name.
SUBJECTS = {"comp": 0, "rec": 1, "sci": 2, "misc": 3, "talk.politics": 4, "talk.religion": 5, "alt": 5, "soc": 5}


def count_related_siblings(parents: np.ndarray, leaves: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """The proportion of sibling pairs, and of all pairs, whose most frequent newsgroups have the same subject."""
    nonempty_leaves = np.unique(leaves)
    majority_groups = [
        max(zip(*np.unique(groups[leaves == k], return_counts=True)[::-1], strict=True))[1] for k in nonempty_leaves
    ]
    subjects = np.array(
        [next(n for start, n in SUBJECTS.items() if group.startswith(start)) for group in majority_groups]
    )
    first, second = np.triu_indices(len(nonempty_leaves), 1)
    related = subjects[first] == subjects[second]
    return related[parents[nonempty_leaves][first] == parents[nonempty_leaves][second]].mean(), related.mean()


def measure_trees(counts, groups) -> None:
    for model_class in (td.HPLSA, td.MASHA):
        model_class(tree=(2, 2)).fit(counts[:200]).transform(counts[:1])  # compiles
        for tree in ((4, 5), "auto"):
            rows = []
            for seed in SEEDS:
                start = time.process_time()
                model = model_class(tree=tree, random_state=seed, n_jobs=1).fit(counts)
                seconds, parents = time.process_time() - start, model.tree_.parents[model.tree_.leaves]
                leaves = model.predict(counts)
                rows.append(
                    [len(parents), seconds, nmi(groups, leaves), *count_related_siblings(parents, leaves, groups)]
                )
            cells = "{:.0f} | {:.2f} | {:.3f} | {:.0%} | {:.0%}".format(*np.mean(rows, axis=0))
            print(f"| `{model_class.__name__}(tree={tree!r})` | {cells} |", flush=True)


def measure_peer(name: str, counts, groups, sweeps: int) -> None:
    import tomotopy as tp

    model = (
        tp.HLDAModel(depth=3, alpha=10, eta=0.1, gamma=1, seed=0)
        if name == "hlda"
        else tp.HPAModel(k1=4, k2=20, seed=0)
    )
    for document in counts:
        model.add_doc(np.repeat(document.indices, document.data).astype(str).tolist())
    seconds = 0.0
    for completed_sweeps in range(100, sweeps + 1, 100):
        start = time.process_time()
        model.train(100, workers=1)
        seconds += time.process_time() - start
        if name == "hlda":
            leaves = np.array([document._path[-1] for document in model.docs])  # `paths` fails in tomotopy 0.14
        else:
            leaves = np.array([np.argmax(document.get_topic_dist()[1 + model.k1 :]) for document in model.docs])
        score = nmi(groups, leaves)
        print(
            f"| tomotopy {name}, {completed_sweeps} sweeps | {len(set(leaves))} | {seconds:.0f} | {score:.3f} | | |",
            flush=True,
        )


def compare_classifiers(counts, labels, is_train) -> None:
    counts = counts[:, np.unique(counts[is_train].indices)]
    print("\n| Model | Accuracy, all labels | Log loss | Accuracy, one label in twenty |\n|---|---|---|---|")
    sample_mask = is_train & (np.random.default_rng(0).random(len(labels)) < 0.05)
    test, truth = counts[~is_train], labels[~is_train]
    models = {
        "Naive Bayes, alpha by 5-fold cross-validation": GridSearchCV(MultinomialNB(), {"alpha": ALPHAS}),
        "`HPLSA()`": td.HPLSA(random_state=0),
        "`MASHA()`": td.MASHA(random_state=0),
    }
    for name, model in models.items():
        sample_accuracy, full = (
            (model.fit(counts[rows], labels[rows]).predict(test) == truth).mean() for rows in (sample_mask, is_train)
        )
        probabilities = (model.transform if name.startswith("`") else model.predict_proba)(test)
        loss = log_loss(truth, probabilities[:, np.argsort(model.classes_)])
        print(f"| {name} | {full:.1%} | {loss:.2f} | {sample_accuracy:.1%} |", flush=True)
    sample_accuracy, full = (
        max(MultinomialNB(alpha=alpha).fit(counts[rows], labels[rows]).score(test, truth) for alpha in ALPHAS)
        for rows in (sample_mask, is_train)
    )
    print(f"| Naive Bayes, the best alpha for the test posts | {full:.1%} | | {sample_accuracy:.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that holds 20news/20news.jsonl.gz")
    benchmark_names = ["ours", "hlda", "hpam", "labels"]
    parser.add_argument("--parts", nargs="+", choices=benchmark_names, default=benchmark_names)

    arguments = parser.parse_args()
    path = arguments.data / "20news" / "20news.jsonl.gz"
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        groups, splits = np.array([(post["label"], post["split"]) for post in map(json.loads, lines)]).T
    counts = read_counts(path).sorted_indices()
    nonempty_mask = np.diff(counts.indptr) > 0
    counts, groups, splits = counts[nonempty_mask], groups[nonempty_mask], splits[nonempty_mask]

    print("| Model | Leaves | CPU seconds | NMI | Related siblings | Related pairs |\n|---|---|---|---|---|---|")
    for benchmark_name in arguments.parts:
        if benchmark_name == "ours":
            measure_trees(counts, groups)
        elif benchmark_name == "labels":
            compare_classifiers(counts, groups, splits == "train")
        else:
            measure_peer(benchmark_name, counts, groups, SWEEPS[benchmark_name])


if __name__ == "__main__":
    main()
