"""Each peer library behind one interface: for counts and increasing pass counts, yield a timed fit for each.

Only training is timed, not conversion to the peer's data format or compilation. This module also runs on Python 3.11.
"""

import contextlib
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from peer_environment import run_in_peer_environment

THREADS, ALPHA, BETA = 2, 0.1, 0.01


class Fit(NamedTuple):
    passes: int
    seconds: float
    topics: NDArray
    mixtures: NDArray | None = None


def time_call(call: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[float, Any]:
    start_time = perf_counter()
    result = call(*args, **kwargs)
    return perf_counter() - start_time, result


def train_incrementally(pass_counts: Iterable[int], run_passes: Callable[[int], object]) -> Iterator[tuple[int, float]]:
    """Train a peer incrementally, and yield the cumulative passes and seconds."""
    completed_passes, seconds = 0, 0.0
    for passes in pass_counts:
        seconds += time_call(run_passes, passes - completed_passes)[0]
        completed_passes = passes
        yield passes, seconds


def convert_to_tokens(X: Any) -> list[list[str]]:
    return [[f"w{word}" for word in np.repeat(row.indices, row.data)] for row in X]


def sort_columns(topics: Any, names: Iterable[str]) -> NDArray:
    return np.asarray(topics)[:, np.argsort([int(name[1:]) for name in names])]


def fit_tomotopy(X: Any, topic_count: int, pass_counts: Iterable[int]) -> Iterator[Fit]:
    from tomotopy import LDAModel

    model = LDAModel(k=topic_count, alpha=ALPHA, eta=BETA, seed=1)
    model.optim_interval = 0
    for tokens in convert_to_tokens(X):
        model.add_doc(tokens)
    for passes, seconds in train_incrementally(
        pass_counts, lambda additional_passes: model.train(additional_passes, workers=THREADS)
    ):
        yield Fit(
            passes, seconds, sort_columns([model.get_topic_word_dist(z) for z in range(topic_count)], model.used_vocabs)
        )


def fit_topica(X: Any, topic_count: int, pass_counts: Iterable[int], sampler: str) -> Iterator[Fit]:
    from topica import LDA, Corpus

    corpus = Corpus.from_documents(convert_to_tokens(X))
    for passes in pass_counts:
        model = LDA(
            topic_count,
            alpha_sum=topic_count * ALPHA,
            beta=BETA,
            optimize_interval=0,
            num_threads=THREADS,
            sampler=sampler,
        )
        averaging = {"num_samples": 5, "sample_interval": max(1, passes // 20), "keep_theta_draws": False}
        seconds, _ = time_call(model.fit, corpus, iters=passes, progress=False, **averaging)
        yield Fit(passes, seconds, sort_columns(model.topic_word, model.vocabulary))


def fit_mallet(
    X: Any, topic_count: int, pass_counts: Iterable[int], *, optimize: bool = False, seed: int = 1
) -> Iterator[Fit]:
    """MALLET is a command, so its time includes starting Java and reading its binary corpus."""
    program = shutil.which("mallet")
    if not program:
        raise ImportError("the mallet command is not on the PATH")

    def run_mallet(command: str) -> None:
        subprocess.run([program, *command.split()], cwd=directory, check=True, capture_output=True)

    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "text").write_text(
            "".join(f"{d} - {' '.join(row)}\n" for d, row in enumerate(convert_to_tokens(X)))
        )
        run_mallet(r"import-file --input text --output corpus --keep-sequence --token-regex \S+")
        for passes in pass_counts:
            command = (
                f"train-topics --input corpus --num-topics {topic_count} --alpha {topic_count * ALPHA} "
                f"--beta {BETA} --random-seed {seed} "
                f"--num-threads {THREADS} --num-iterations {passes} --word-topic-counts-file counts "
            )
            seconds, _ = time_call(
                run_mallet, command + optimize * "--optimize-interval 10 --topic-word-weights-file weights"
            )
            beta = np.loadtxt(Path(directory, "weights"), usecols=2, max_rows=X.shape[1]).min() if optimize else BETA
            topics = np.full((topic_count, X.shape[1]), beta)
            for line in Path(directory, "counts").read_text().splitlines():
                _, word, *count_fields = line.split()
                for topic, count in (count_field.split(":") for count_field in count_fields):
                    topics[int(topic), int(word[1:])] += int(count)
            yield Fit(passes, seconds, topics)


@run_in_peer_environment
def fit_gensim(X: Any, topic_count: int, pass_counts: Iterable[int]) -> Iterator[Fit]:
    from gensim.models import LdaMulticore

    corpus = [list(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in X]
    names = dict(enumerate(map(str, range(X.shape[1]))))
    settings = {"alpha": np.full(topic_count, ALPHA), "eta": BETA, "eval_every": None, "random_state": 1}
    for passes in pass_counts:
        seconds, model = time_call(LdaMulticore, corpus, topic_count, names, workers=THREADS, passes=passes, **settings)
        yield Fit(passes, seconds, model.get_topics())


def fit_scikit_learn_lda(X: Any, topic_count: int, pass_counts: Iterable[int]) -> Iterator[Fit]:
    from sklearn.decomposition import LatentDirichletAllocation

    model = LatentDirichletAllocation(
        topic_count, doc_topic_prior=ALPHA, topic_word_prior=BETA, n_jobs=THREADS, random_state=1
    )
    for passes in pass_counts:
        yield Fit(passes, time_call(model.set_params(max_iter=passes).fit, X)[0], model.components_)


def fit_scikit_learn_nmf(X: Any, topic_count: int, pass_counts: Iterable[int]) -> Iterator[Fit]:
    from sklearn.decomposition import non_negative_factorization

    X, factors = X.astype(np.float32), [None, None]
    settings = {"solver": "mu", "beta_loss": "kullback-leibler", "tol": 0, "random_state": 1}

    def run_passes(additional_passes: int) -> None:
        init = "random" if factors[0] is None else "custom"
        factors[:] = non_negative_factorization(
            X, *factors, topic_count, init=init, max_iter=additional_passes, **settings
        )[:2]

    for passes, seconds in train_incrementally(pass_counts, run_passes):
        W, H = map(np.array, factors)
        yield Fit(passes, seconds, H, W * H.sum(axis=1))


@run_in_peer_environment
def fit_enstop(X: Any, topic_count: int, pass_counts: Iterable[int]) -> Iterator[Fit]:
    vars(np).setdefault("float", float)  # enstop still uses this removed alias
    from enstop.plsa import plsa_fit

    X, factors = X.astype(np.float32), []

    def fit_plsa(counts: Any, passes: int, initial_factors: Any) -> Any:
        weights = np.ones(counts.shape[0], np.float32)
        return plsa_fit(
            counts, topic_count, weights, initial_factors, passes, n_iter_per_test=10**6, tolerance=0, random_state=1
        )

    def run_passes(additional_passes: int) -> None:
        factors[:] = fit_plsa(X, additional_passes, tuple(factors) or "random")

    fit_plsa(X[:100], 2, "random")
    for passes, seconds in train_incrementally(pass_counts, run_passes):
        yield Fit(passes, seconds, factors[1], factors[0])


@run_in_peer_environment
def fit_bigartm(X: Any, topic_count: int, pass_counts: Iterable[int]) -> Iterator[Fit]:
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):  # it logs to the working directory
        import artm

        cells = X.tocoo()
        sizes = "\n".join(map(str, (*X.shape, X.nnz)))
        np.savetxt("docword.x.txt", np.c_[cells.row + 1, cells.col + 1, cells.data], "%d", header=sizes, comments="")
        Path("vocab.x.txt").write_text("".join(f"w{word}\n" for word in range(X.shape[1])))
        data = artm.BatchVectorizer(data_path=".", data_format="bow_uci", collection_name="x", target_folder="data")
        em_options = {"cache_theta": True, "reuse_theta": True, "num_document_passes": 1}
        model = artm.ARTM(
            num_topics=topic_count, dictionary=data.dictionary, num_processors=THREADS, seed=1, **em_options
        )
        for passes, seconds in train_incrementally(
            pass_counts, lambda additional_passes: model.fit_offline(data, num_collection_passes=additional_passes)
        ):
            words, docs = model.get_phi(), model.get_theta()
            names = [name if isinstance(name, str) else name[-1] for name in words.index]
            mixtures = docs.to_numpy().T[np.argsort(docs.columns.astype(int))]
            yield Fit(passes, seconds, sort_columns(words.to_numpy().T, names), mixtures)
