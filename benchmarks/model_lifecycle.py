"""Benchmarks of the model lifecycle: seed words, small refreshes, new themes and monthly refreshes.

python benchmarks/model_lifecycle.py DATA_DIRECTORY [--topics K] [--model LDA|PLSA]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import topicdice as td
from topicdice.inference.likelihood import split_tokens

SEED_WORDS = {
    "sci.space": "space nasa orbit launch moon",
    "rec.sport.hockey": "hockey nhl team playoff goal",
    "sci.med": "doctor disease patient medical treatment",
    "rec.motorcycles": "bike motorcycle ride rider helmet",
    "comp.sys.mac.hardware": "mac apple macintosh quadra powerbook",
}
MIN_MONTH_DOCUMENTS = 100  # documents
CORPORA = ("20news", "stackoverflow", "sogou")
MAX_CHARACTERS = {"sogou": 600}


def measure_seeding(path: Path, estimator: td.LDA) -> None:
    posts = pl.read_ndjson(path)
    seeds = {group: words.split() for group, words in SEED_WORDS.items()}
    model = td.TopicModel(type(estimator)(**estimator.get_params() | {"seed_words": seeds})).fit(posts)
    main_topics, labels = model.doc_topic_.argmax(axis=1), posts["label"].to_numpy()
    print("| Seeded topic | Its main group | Its posts from that group | The group's posts in it |\n|---|---|--:|--:|")
    for topic, group in enumerate(SEED_WORDS):
        majority_label = pl.Series(labels[main_topics == topic]).mode()[0]
        precision, recall = (
            np.mean(labels[main_topics == topic] == group),
            np.mean(main_topics[labels == group] == topic),
        )
        print(f"| {group} | {majority_label} | {precision:.0%} | {recall:.0%} |")


def read_shuffled(directory: Path, name: str) -> pl.DataFrame:
    frame = pl.read_ndjson(directory / name / f"{name}.jsonl.gz")
    frame = frame.with_columns(pl.col("text").str.slice(0, MAX_CHARACTERS.get(name)))
    return frame.unique("text", maintain_order=True).sample(fraction=1, shuffle=True, seed=0)


def measure_increments(frame: pl.DataFrame, estimator: td.LDA) -> str:
    """Return the largest change in held-out perplexity over five refreshes of 10,000 documents with 50."""
    texts = frame["text"].to_list()
    model, test = td.TopicModel(estimator).fit(texts[:10_000]), texts[-3000:]
    refreshed = [model.refresh(texts[start : start + 50]).perplexity(test) for start in range(10_000, 10_250, 50)]
    return f"{np.abs(np.array(refreshed) / model.perplexity(test) - 1).max():.2%}"


def measure_new_themes(frame: pl.DataFrame, estimator: td.LDA) -> str:
    """Fit 4,000 documents without four labels. Refresh with 700 more, alone and with 300 of each of those labels."""
    labels = frame["label"].unique(maintain_order=True)[:4].to_list()
    base_texts = frame.filter(~pl.col("label").is_in(labels))["text"].to_list()
    model, topic_count = td.TopicModel(estimator).fit(base_texts[:4000]), estimator.n_components
    added_counts, spurious_count, recalls = [], 0, []
    for index, label in enumerate(labels):
        background = base_texts[4000 + 700 * index :][:700]
        spurious_count += len(model.refresh(background).components_) - topic_count
        refreshed = model.refresh(frame.filter(pl.col("label") == label)["text"][:300].to_list() + background)
        added_counts.append(len(refreshed.components_) - topic_count)
        recalls.append(np.mean(refreshed.doc_topic_[:300].argmax(axis=1) >= topic_count))
    return (
        f"{', '.join(map(str, added_counts))} | {', '.join(f'{recall:.0%}' for recall in recalls)} | {spurious_count}"
    )


def measure_monthly_refreshes(path: Path, estimator: td.LDA) -> None:
    """Fit both models to 80% of a month, and score document completion on the rest, in the training vocabulary."""
    news, model = pl.read_ndjson(path).filter(pl.col("text") != "").unique("text", maintain_order=True), None
    print(
        "\n| Month | Documents | Topics | Nearest to themselves | Cosine from 0.75 | Faded | Perplexity | Fresh fit |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for (month,), articles in news.group_by(pl.col("date").str.slice(0, 7), maintain_order=True):
        if len(articles) < MIN_MONTH_DOCUMENTS:
            continue
        test_mask = np.random.default_rng(0).random(len(articles)) < 0.2
        train, test = articles.filter(~test_mask)["text"], articles.filter(test_mask)["text"]
        if model is None:
            model = td.TopicModel(estimator).fit(train)
            continue
        previous_model, model = model, model.refresh(train)
        train_counts, test_counts = model.vectorizer_.transform(train), model.vectorizer_.transform(test)
        vocabulary_mask = train_counts.getnnz(axis=0) > 0
        baseline = type(estimator)(**estimator.get_params()).fit(train_counts[:, vocabulary_mask])
        observed, held_out = split_tokens(test_counts.multiply(vocabulary_mask).tocsr())
        refreshed_perplexity = compute_perplexity(model.estimator_, observed, held_out)
        baseline_perplexity = compute_perplexity(baseline, observed[:, vocabulary_mask], held_out[:, vocabulary_mask])
        cosines = np.array([change.similarity for change in model.changes_.topics if change.status != "new"])
        faded_count = sum(change.status == "faded" for change in model.changes_.topics)
        unit_components = model.components_ / np.linalg.norm(model.components_, axis=1, keepdims=True)
        nearest = (
            previous_model.components_
            @ unit_components[:, [model.vocabulary_[word] for word in previous_model.vocabulary_]].T
        ).argmax(axis=1)
        stability_cells = f"{np.mean(nearest == np.arange(len(nearest))):.0%} | {np.mean(cosines >= 0.75):.0%}"
        print(
            f"| {month} | {len(articles):,} | {len(unit_components)} | {stability_cells} | {faded_count} | "
            f"{refreshed_perplexity:.0f} | {baseline_perplexity:.0f} |"
        )


def compute_perplexity(estimator: td.LDA, observed: np.ndarray, held_out: np.ndarray) -> float:
    return np.exp(-held_out.multiply(np.log(estimator.word_probabilities(observed))).sum() / held_out.sum())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--topics", type=int, default=20)
    parser.add_argument("--model", choices=("LDA", "PLSA"), default="LDA")
    arguments = parser.parse_args()
    base_estimator = getattr(td, arguments.model)(arguments.topics, random_state=0)
    measure_seeding(arguments.data / "20news" / "20news.jsonl.gz", base_estimator)
    warnings.simplefilter("ignore", UserWarning)
    print("\n| Corpus | 50 documents | Topics added | The theme's documents in them | Added without a theme |")
    print("|---|--:|--:|--:|--:|")
    for corpus in CORPORA:
        documents = read_shuffled(arguments.data, corpus)
        print(
            f"| {corpus} | {measure_increments(documents, base_estimator)} | "
            f"{measure_new_themes(documents, base_estimator)} |"
        )
    measure_monthly_refreshes(arguments.data / "reuters" / "reuters21578.jsonl.gz", base_estimator)
