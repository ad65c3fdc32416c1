"""Measurements for docs/scores.md.

python benchmarks/scores.py coherence CORPUS.jsonl.gz    against gensim
python benchmarks/scores.py choosing [CORPUS...]         the search for K, on planted corpora and on these
"""

import argparse
import gzip
import json
import re
from pathlib import Path

import gensim_peer
import numpy as np
from peers import THREADS, time_call

import topicdice as td


def compare_coherence(path: Path) -> None:
    texts, n_tokens = [], 0
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        while n_tokens < 10**6:
            texts.append(re.findall("[a-z]{3,}", json.loads(next(lines))["text"].lower()))
            n_tokens += len(texts[-1])
    vectorizer = td.Vectorizer(stop_words="english", min_df=5)
    topics = td.TopicModel(td.LDA(50, random_state=0), vectorizer).fit(texts).top_words(20)

    td.metrics.coherence(topics[:1], texts)
    print("| Measure | Seconds | gensim, seconds | Times as fast | Difference on short texts |\n|---|--:|--:|--:|--:|")
    for measure, peer_measure, window in (("umass", "u_mass", 10**9), ("npmi", "c_npmi", 10), ("c_v", "c_v", 110)):
        seconds = np.median(
            [time_call(td.metrics.coherence, topics, texts, measure, n_jobs=THREADS)[0] for _ in range(3)]
        )
        short = [text[start : start + window] for text in texts for start in range(0, len(text), window)]
        (peer_seconds, _), (_, expected) = gensim_peer.score_coherence(topics, [texts, short], peer_measure)
        difference = abs(td.metrics.coherence(topics, short, measure) - expected)
        print(
            f"| {measure} | {seconds:.3f} | {peer_seconds:.2f} | {peer_seconds / seconds:.0f} | {difference:.0e} |",
            flush=True,
        )


def measure_model_selection(paths: list[Path]) -> None:
    def print_row(name: str, X: object) -> None:
        model = td.LDA(random_state=0, n_jobs=THREADS)
        search_seconds, choice = time_call(td.choose_topics, model, X)
        fit_seconds = time_call(model.set_params(n_components=choice.recommended).fit, X)[0]
        print(
            f"| {name} | {choice.recommended} | {len(choice.trials)} | {search_seconds:.1f} | "
            f"{search_seconds / fit_seconds:.1f} |",
            flush=True,
        )

    td.choose_topics(td.LDA(), np.random.default_rng(0).poisson(1, (50, 50)))
    print("| Corpus | Chosen | Fits | Seconds | In single fits |\n|---|--:|--:|--:|--:|")
    for k in (5, 10, 20, 35, 50):
        planted = td.LDA.from_parameters(np.ones((k, 3000)), 0.1, 0.02).sample(
            5000, 80, new_topics=True, random_state=k
        )
        print_row(f"Planted, {k} topics", planted.counts)
    for path in paths:
        model = td.TopicModel(td.Unigram()).fit(path)
        print_row(path.parent.name, model.vectorizer_.transform(model.documents_.texts))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("coherence", "choosing"))
    parser.add_argument("corpora", type=Path, nargs="*")
    arguments = parser.parse_args()
    if arguments.what == "coherence":
        compare_coherence(arguments.corpora[0])
    else:
        measure_model_selection(arguments.corpora)
