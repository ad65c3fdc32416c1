"""Measure document coding on labelled short texts: codes of joined texts, and the effect of corrections.

Each DATA file is JSON Lines, gzipped or not, with the fields `text` and `label`. A model has a topic per label, and
each topic is named by the most frequent label of its documents.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import topicdice as td

ESTIMATORS = {"graph": td.GraphMixture, "lda": td.LDA}
JOINERS = {"sentence": ". ", "comma": ", ", "and": " and ", "space": " "}
HELD_OUT_COUNT = 2000
CORRECTION_COUNT = 200


def fit_named_model(model_name: str, texts: list[str], labels: np.ndarray, seed: int) -> td.TopicModel:
    model = td.TopicModel(ESTIMATORS[model_name](len(set(labels)), random_state=seed))
    main_topics, names = model.fit(texts).doc_topic_.argmax(axis=1), {}
    for topic in np.unique(main_topics):
        values, counts = np.unique(labels[main_topics == topic], return_counts=True)
        names[topic] = str(values[counts.argmax()])
    return model.rename(names)


def list_codes(coding) -> list[set[str]]:
    return [{coding.names[code] for code in np.flatnonzero(row)} for row in coding.matrix]


def compute_f1(predicted: list[set[str]], expected: list[set[str]]) -> float:
    """Return the micro-averaged F1 in percent."""
    return (
        200
        * sum(map(len, map(set.intersection, predicted, expected, strict=True)))
        / sum(map(len, predicted + expected))
    )


def compute_f1_scores(model: td.TopicModel, texts: list[str], expected: list[set[str]]) -> tuple[float, float]:
    """Return the F1 of the main topic alone, and of the codes."""
    main_topics = model.topics_.group_by_name().find_main_topics(model.transform(texts))
    main_codes = [{model.topics_.names[topic]} for topic in main_topics]
    return compute_f1(main_codes, expected), compute_f1(list_codes(model.code_documents(texts)), expected)


def measure_joined_texts(model: td.TopicModel, texts: list[str], labels: np.ndarray) -> dict[str, float]:
    """Join held-out texts with different labels in pairs."""
    pairs = [(row, row + 1) for row in range(0, len(texts) - 1, 2) if labels[row] != labels[row + 1]]
    figures = {}
    for name, joiner in JOINERS.items():
        joined_texts = [texts[left].rstrip(".?! ") + joiner + texts[right] for left, right in pairs]
        main_f1, code_f1 = compute_f1_scores(model, joined_texts, [set(labels[list(pair)]) for pair in pairs])
        figures |= {"main F1": main_f1, name: code_f1 - main_f1}
    main_f1, code_f1 = compute_f1_scores(model, texts, [{label} for label in labels])
    code_counts = model.code_documents(texts).matrix.sum(axis=1)
    return figures | {
        "single": code_f1 - main_f1,
        "2+ codes": 100 * np.mean(code_counts > 1),
        "unclear": 100 * np.mean(code_counts == 0),
    }


def measure_corrections(model: td.TopicModel, labels: np.ndarray, seed: int) -> dict[str, float]:
    """A row is an error unless its codes are exactly its label. Reviewed rows are excluded from every comparison."""

    def find_errors(coding) -> np.ndarray:
        return np.array([codes != {label} for codes, label in zip(list_codes(coding), labels, strict=True)])

    start = time.process_time()
    coding = model.code_documents()
    seconds = time.process_time() - start
    is_error, order = find_errors(coding), coding.review_order
    selections = {
        "first errors": order[is_error[order]],
        "first rows": order,
        "random errors": np.random.default_rng(seed).permutation(np.flatnonzero(is_error)),
    }
    figures = {"errors": 100 * is_error.mean(), "in first rows": 100 * is_error[order[:CORRECTION_COUNT]].mean()}
    for name, rows in selections.items():
        start = time.process_time()
        corrected = model.code_documents(corrections={coding.ids[row]: labels[row] for row in rows[:CORRECTION_COUNT]})
        corrected_seconds, is_other = time.process_time() - start, ~corrected.reviewed
        figures[name] = 100 * (1 - find_errors(corrected)[is_other].sum() / is_error[is_other].sum())
    return figures | {"CPU s": seconds, "corrected CPU s": corrected_seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", type=Path, metavar="DATA")
    parser.add_argument("--models", nargs="+", choices=ESTIMATORS, default=list(ESTIMATORS))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for path in arguments.data:
        for model_name in arguments.models:
            runs = []
            for seed in range(arguments.seeds):
                table = pl.read_ndjson(path).sample(fraction=1, shuffle=True, seed=seed)
                texts, labels = table["text"].to_list(), np.array(table["label"].cast(str).to_list())
                model = fit_named_model(model_name, texts[HELD_OUT_COUNT:], labels[HELD_OUT_COUNT:], seed)
                figures = measure_joined_texts(model, texts[:HELD_OUT_COUNT], labels[:HELD_OUT_COUNT])
                runs.append(figures | measure_corrections(model, labels[HELD_OUT_COUNT:], seed))
            means = (f"{name} {np.mean([run[name] for run in runs]):.1f}" for name in runs[0])
            print(path.name.split(".")[0], model_name, " | ".join(means), flush=True)


if __name__ == "__main__":
    main()
