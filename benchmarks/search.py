"""Search quality and speed: python benchmarks/search.py DATA_DIRECTORY [TABLE...]

The tables are default, heldout, dense (which requires the `embeddings` extra), hofmann, other, speed and methods.
The directory holds med, cran, cacm and cisi in the BEIR layout and, for the last three of these, 20news, drcd and ungd.
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import islice, product
from pathlib import Path

import bm25s
import numpy as np
import Stemmer
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

import topicdice as td
from topicdice.io.readers.retrieval import read_judgments, read_queries
from topicdice.tasks.search.methods import HOFMANN_TOPIC_COUNTS
from topicdice.tasks.search.ranking import RankingSettings

COLLECTIONS = ("med", "cacm", "cran", "cisi")
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
RANKING_GRID = [
    RankingSettings(expansion_ratio, *exponents, letter_weight, coverage_weight, smoothing_weight)
    for expansion_ratio, exponents, letter_weight, coverage_weight, smoothing_weight in product(
        (1.5, 3), ((1, 0), (0.5, 0.5)), (1, 0.25), (0, 1), (0, 0.4, 0.8)
    )
]
DENSE_WEIGHTS = (0.2, 0.3, 0.4, 0.5)
WORD_WEIGHTS = {"med": 1 / 2, "cran": 1 / 2, "cacm": 2 / 3, "cisi": 2 / 3}  # Hofmann's
LSA_SIZES = (32, 64, 128, 256, 512)
STOP_WORDS = sorted(ENGLISH_STOP_WORDS)  # bm25s does better with these than with its own short list
# From Hofmann, "Learning the similarity of documents", NIPS 1999.
PUBLISHED = {
    "cosine, tf": {"med": 44.3, "cran": 29.9, "cacm": 17.9, "cisi": 12.7},
    "Fisher kernel": {"med": 67.2, "cran": 37.9, "cacm": 27.5, "cisi": 20.3},
}


def print_row(name: str, cells: Iterable[object]) -> None:
    print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)


def print_header(name: str, columns: Iterable[str]) -> None:
    columns = list(columns)
    print()
    print_row(name, columns)
    print(f"|---|{'--:|' * len(columns)}")


@cache
def read_records(directory: Path, name: str = "") -> list[dict]:
    with gzip.open(directory / f"{name or directory.name}.jsonl.gz", "rt", encoding="utf-8") as file:
        return list(map(json.loads, file))


def score_run(directory: Path, run: dict) -> td.metrics.retrieval.RetrievalScores:
    rankings = {query: [id for id, _ in ranking] for query, ranking in run.items()}
    return td.metrics.retrieval_scores(rankings, read_judgments(directory / "qrels.tsv"))


def score_topicdice(directory: Path, method: str = "blend", **settings: object) -> td.metrics.retrieval.RetrievalScores:
    index = td.SearchIndex(method, **settings).fit(read_records(directory, "corpus"))
    return score_run(directory, index.run(directory / "queries.jsonl"))


def tokenize_for_peer(texts: list[str]) -> object:
    return bm25s.tokenize(texts, stopwords=STOP_WORDS, stemmer=Stemmer.Stemmer("english"), show_progress=False)


def build_peer_index(texts: list[str]) -> bm25s.BM25:
    peer = bm25s.BM25()
    peer.index(tokenize_for_peer(texts), show_progress=False)
    return peer


@cache
def score_peer(directory: Path) -> td.metrics.retrieval.RetrievalScores:
    corpus, queries = read_records(directory, "corpus"), read_queries(directory / "queries.jsonl", [])
    index = build_peer_index([f"{record['title']} {record['text']}" for record in corpus])
    rankings = index.retrieve(tokenize_for_peer(list(queries.values())), k=1000, show_progress=False).documents
    return score_run(
        directory, {id: [(corpus[n]["_id"], 0) for n in ranking] for id, ranking in zip(queries, rankings, strict=True)}
    )


def compare_default(data_directory: Path) -> None:
    """The default beside BM25, with the spread over three seeds."""
    print_header("Nine-point precision, %", COLLECTIONS)
    print_row("Fisher kernel, published", map(PUBLISHED["Fisher kernel"].get, COLLECTIONS))
    rows = {
        "bm25s, stemmed": [score_peer(data_directory / name) for name in COLLECTIONS],
        "bm25": [score_topicdice(data_directory / name, "bm25") for name in COLLECTIONS],
        "blend": [score_topicdice(data_directory / name) for name in COLLECTIONS],
        **{
            f"blend, seed {seed}": [score_topicdice(data_directory / name, random_state=seed) for name in COLLECTIONS]
            for seed in (1, 2)
        },
    }
    for name, results in rows.items():
        print_row(name, (f"{100 * scores.nine_point_all_judged:.1f}" for scores in results))
    pairs = zip(rows["blend"], rows["bm25s, stemmed"], strict=True)
    gains = [new.nine_point_all_judged / old.nine_point_all_judged - 1 for new, old in pairs]
    print_row(f"blend over bm25s: {np.mean(gains):+.1%} on average", (f"{gain:+.1%}" for gain in gains))
    print_header("MAP, nDCG@10", COLLECTIONS)
    for name in ("bm25s, stemmed", "blend"):
        print_row(name, (f"{scores.map:.3f}, {scores.ndcg_at_10:.3f}" for scores in rows[name]))


@cache
def build_index(directory: Path, embeddings: str | None) -> td.SearchIndex:
    return td.SearchIndex(embeddings=embeddings).fit(read_records(directory, "corpus"))


@cache
def score_ranking(
    directory: Path, ranking: RankingSettings, embeddings: str | None = None
) -> td.metrics.retrieval.RetrievalScores:
    index, queries = build_index(directory, embeddings), read_queries(directory / "queries.jsonl", [])
    method = index._contents.method
    method.settings = replace(method.settings, ranking=ranking)
    return score_run(directory, index.run({id: queries[id] for id in read_judgments(directory / "qrels.tsv")}))


def compute_gain(directory: Path, ranking: RankingSettings, embeddings: str | None = None) -> float:
    """The relative gain in nine-point precision over bm25s."""
    return (
        score_ranking(directory, ranking, embeddings).nine_point_all_judged
        / score_peer(directory).nine_point_all_judged
        - 1
    )


def select_ranking(
    held_out_directory: Path, grid: list[RankingSettings], embeddings: str | None = None
) -> RankingSettings:
    """The settings of `grid` with the highest mean gain on the other three collections."""
    directories = [held_out_directory.with_name(name) for name in COLLECTIONS if name != held_out_directory.name]
    return max(grid, key=lambda ranking: sum(compute_gain(directory, ranking, embeddings) for directory in directories))


def print_gains(label: str, data_directory: Path, rankings: list[RankingSettings], embeddings: str | None) -> None:
    pairs = zip(COLLECTIONS, rankings, strict=True)
    gains = [compute_gain(data_directory / name, ranking, embeddings) for name, ranking in pairs]
    print_row(label, (f"{gain:+.1%}" for gain in [*gains, np.mean(gains)]))


def cross_validate(data_directory: Path, embeddings: str | None = None) -> None:
    """Leave-one-collection-out selection of the ranking settings, beside the default settings."""
    rankings = [select_ranking(data_directory / name, RANKING_GRID) for name in COLLECTIONS]
    if embeddings:
        grids = [[replace(ranking, dense_weight=weight) for weight in DENSE_WEIGHTS] for ranking in rankings]
        pairs = zip(COLLECTIONS, grids, strict=True)
        rankings = [select_ranking(data_directory / name, grid, embeddings) for name, grid in pairs]
    print_header(f"Gain over bm25s, embeddings={embeddings}", [*COLLECTIONS, "mean"])
    print_gains("Held out", data_directory, rankings, embeddings)
    print_gains("Default settings", data_directory, [RankingSettings()] * len(COLLECTIONS), embeddings)
    results = [score_ranking(data_directory / name, RankingSettings(), embeddings) for name in COLLECTIONS]
    cells = (
        f"{100 * scores.nine_point_all_judged:.1f}, {scores.map:.3f}, {scores.ndcg_at_10:.3f}" for scores in results
    )
    print_row("Their nine-point precision, MAP, nDCG@10", [*cells, ""])
    print("", *(f"Without {name}: {ranking}" for name, ranking in zip(COLLECTIONS, rankings, strict=True)), sep="\n")


def reproduce_hofmann(data_directory: Path) -> None:
    """Hofmann's tables. A row without a star is the best single model size, selected on the test queries."""

    def score_best_size(name: str, method: str, sizes: Iterable[object], **settings: object) -> str:
        if method in ("lsa", "plsi-u", "plsi-q"):
            settings["word_weight"] = WORD_WEIGHTS[name]
        scores = (
            score_topicdice(data_directory / name, method, n_components=size, **settings).nine_point_all_judged
            for size in sizes
        )
        return f"{100 * max(scores):.1f}"

    print_header("Ours (published)", COLLECTIONS)
    lines = {
        "cosine": ("cosine", [None]),
        "LSI": ("lsa", LSA_SIZES),
        "PLSI-U": ("plsi-u", HOFMANN_TOPIC_COUNTS),
        "PLSI-Q": ("plsi-q", HOFMANN_TOPIC_COUNTS),
        "PLSI-U*": ("plsi-u", [HOFMANN_TOPIC_COUNTS]),
        "PLSI-Q*": ("plsi-q", [HOFMANN_TOPIC_COUNTS]),
    }
    table = {
        f"{label}, {weighting}": (line, {"weighting": weighting})
        for weighting in ("tf", "tfidf")
        for label, line in lines.items()
    }
    for label, (line, settings) in (table | {"Fisher kernel": (("fisher", [None]), {})}).items():
        published = {name: f" ({figure})" for name, figure in PUBLISHED.get(label, {}).items()}
        print_row(label, (score_best_size(name, *line, **settings) + published.get(name, "") for name in COLLECTIONS))


def measure_other_tasks(data_directory: Path) -> None:
    """Chinese, search by example, filtering, and known-item search."""
    rng = np.random.default_rng(0)
    paragraphs, posts = read_records(data_directory / "drcd"), read_records(data_directory / "20news")
    articles: dict[str, dict[str, int]] = {}
    for paragraph in paragraphs:
        articles.setdefault(paragraph["title"], {})[paragraph["id"]] = 1
    old, new = np.split(np.array(posts)[rng.permutation(len(posts))[:10_000]], 2)
    labels, new_labels = (np.array([post["label"] for post in subset]) for subset in (old, new))
    long_words = {str(post["id"]): [word for word in post["text"].split() if len(word) > 4] for post in old[:500]}
    known_item_queries = {id: " ".join(rng.choice(words, 3)) for id, words in long_words.items() if words}

    print_header("Method", ["Chinese titles, MAP", "By example, P@20", "Filtering, P@100", "Known post, MRR"])
    for method in ("cosine", "bm25", "blend"):
        index = td.SearchIndex(method).fit(paragraphs, text="text")
        chinese = index.evaluate(index.run({title: title for title in articles}), articles).map
        index = td.SearchIndex(method).fit(list(old))
        same_label_counts = [
            sum(labels[hit.row] == post["label"] for hit in index.search(like=post["id"], n=20)) for post in old[:500]
        ]
        filtered = []
        for label in sorted(set(labels)):
            scores = index.interest(like=[post["id"] for post in old[labels == label][:5]]).score(list(new))
            filtered.append(np.mean(new_labels[np.argsort(-scores)[:100]] == label))
        known_item_mrr = index.evaluate(index.run(known_item_queries), {id: {id: 1} for id in known_item_queries}).map
        print_row(
            method,
            (
                f"{figure:.3f}"
                for figure in (chinese, np.mean(same_label_counts) / 20, np.mean(filtered), known_item_mrr)
            ),
        )


def measure_command(*arguments: object) -> tuple[float, float]:
    """Seconds and peak megabytes of a whole command."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "topicdice", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def time_queries(search: object, queries: list) -> str:
    times = []
    for query in [queries[0], *queries]:
        start = time.perf_counter()
        search(query)
        times.append(1000 * (time.perf_counter() - start))
    return f"{np.median(times[1:]):.1f} ({max(times[1:]):.1f})"


def time_index(index: td.SearchIndex, queries: list[str]) -> list[str]:
    by_id = time_queries(lambda id: index.search(like=id), index.ids_[:: len(index) // 100])
    return [time_queries(index.search, queries), by_id]


def read_passages(data_directory: Path) -> Iterator[str]:
    """Lines of 150 words from the speeches of the UN General Debate."""
    with gzip.open(data_directory / "ungd" / "ungd.jsonl.gz", "rt", encoding="utf-8") as file:
        for words in (json.loads(line)["text"].split() for line in file):
            yield from (" ".join(words[n : n + 150]) + "\n" for n in range(0, len(words) - 149, 150))


def sample_queries(texts: list[str]) -> list[str]:
    return [" ".join(text.split()[:12]) for text in texts[::1000]]


def measure_speed(data_directory: Path) -> None:
    """Whole commands, and single queries on a loaded index."""
    with tempfile.TemporaryDirectory() as directory:
        small, large = Path(directory, "10000.txt"), Path(directory, "100000.txt")
        for path in (small, large):
            with path.open("w", encoding="utf-8") as file:
                file.writelines(islice(read_passages(data_directory), int(path.stem)))
        td.SearchIndex(n_components=2).fit(["compile first"])
        built = {}
        for method, path in (("blend", small), ("blend", large), ("bm25", large)):
            file = path.with_suffix(f".{method}")
            build_cost = measure_command("index", path, "--out", file, "--method", method)
            built[file] = (
                *build_cost,
                np.median([measure_command("search", file, "nuclear weapons")[0] for _ in range(3)]),
            )

        texts = large.read_text("utf-8").splitlines()
        queries = sample_queries(texts)
        print_header(
            "Method", ["Documents", "`index`, s", "Peak, MB", "File, MB", "`search`, s", "Words, ms", "`like`, ms"]
        )
        for file, (seconds, peak, search_seconds) in built.items():
            index = td.SearchIndex.load(file)
            sizes = f"{len(index):,}", f"{seconds:.1f}", f"{peak:.0f}", f"{file.stat().st_size / 2**20:.0f}"
            print_row(index.method, [*sizes, f"{search_seconds:.2f}", *time_index(index, queries)])
        start = time.perf_counter()
        index = build_peer_index(texts)
        seconds = time.perf_counter() - start
        by_words = time_queries(lambda query: index.retrieve(tokenize_for_peer([query]), show_progress=False), queries)
        print_row("bm25s, in Python", [f"{len(texts):,}", f"{seconds:.1f}", "", "", "", by_words, ""])


def measure_methods(data_directory: Path) -> None:
    """The other methods on the 100,000 passages of `speed`."""
    texts = list(islice(read_passages(data_directory), 100_000))
    print_header("Method", ["Words, ms", "`like`, ms"])
    for method in ("cosine", "lsa", "plsi-u", "plsi-q", "fisher"):
        print_row(method, time_index(td.SearchIndex(method).fit(texts), sample_queries(texts)))


def main() -> None:
    tables = {
        "speed": measure_speed,
        "methods": measure_methods,
        "default": compare_default,
        "heldout": cross_validate,
        "dense": lambda data_directory: cross_validate(data_directory, ENCODER),
        "hofmann": reproduce_hofmann,
        "other": measure_other_tasks,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", nargs="*", default=list(tables))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # about empty documents
    for name in arguments.tables:
        tables[name](arguments.data)


if __name__ == "__main__":
    main()
