"""gensim's side of scale.py and scores.py. This module also runs on Python 3.11."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter
from typing import Any

from peer_environment import run_in_peer_environment
from peers import THREADS, time_call


def read_texts(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8") as lines:
        yield from (json.loads(line)["text"] for line in lines)


@run_in_peer_environment
def fit_from_disk(corpus_path: Path, counts: Any, topic_count: int, work_directory: Path) -> Iterator[tuple]:
    """Yield the seconds to count the raw text, the seconds to fit `counts` from disk, and the topics."""
    from gensim.corpora import Dictionary, MmCorpus
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaMulticore
    from gensim.utils import simple_preprocess

    with tempfile.TemporaryDirectory(dir=work_directory) as directory:
        path, start_time = f"{directory}/counts.mm", perf_counter()
        dictionary = Dictionary(map(simple_preprocess, read_texts(corpus_path)))
        dictionary.filter_extremes()
        MmCorpus.serialize(path, (dictionary.doc2bow(simple_preprocess(text)) for text in read_texts(corpus_path)))
        read_seconds = perf_counter() - start_time

        MmCorpus.serialize(path, Sparse2Corpus(counts, documents_columns=False))
        names = dict(enumerate(map(str, range(counts.shape[1]))))
        options = {"workers": THREADS, "eval_every": None, "random_state": 0}
        fit_seconds, model = time_call(LdaMulticore, MmCorpus(path), topic_count, names, **options)
    yield read_seconds, fit_seconds, model.get_topics()


@run_in_peer_environment
def score_coherence(topics: list[list[str]], corpora: list[Any], measure: str) -> Iterator[tuple[float, float]]:
    """Yield the seconds and the coherence for each corpus of token lists."""
    from gensim.corpora import Dictionary
    from gensim.models import CoherenceModel

    options = {"dictionary": Dictionary(corpora[0]), "coherence": measure, "processes": THREADS}
    for corpus in corpora:
        yield time_call(lambda texts: CoherenceModel(None, topics, texts, **options).get_coherence(), corpus)
