"""TensorPLSA beside pyttb's CP-APR, and its memory: python benchmarks/tensor.py DATA_DIRECTORY --keep DIRECTORY

DATA_DIRECTORY has lastfm/user_artist_tag.csv.gz and ungd/ungd.jsonl.gz. Both libraries use one thread and are timed in
CPU seconds. The tables and CP-APR's runs, which take minutes, are cached in DIRECTORY.
"""

import argparse
import json
import resource
import time
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import scipy.sparse as sp

import topicdice as td
from topicdice.io.readers.documents import DocumentReader, ReadOptions
from topicdice.io.readers.long_tables import read_long_table


def read_lastfm(data_directory: Path) -> sp.coo_array:
    return read_long_table(data_directory / "lastfm/user_artist_tag.csv.gz", ["user", "artist", "tag"]).to_array()


def read_ungd(data_directory: Path, year_step: int = 1, n_words: int = 10_000) -> sp.coo_array:
    """Country by year by word."""
    speeches = DocumentReader(data_directory / "ungd/ungd.jsonl.gz", ReadOptions(text=("text",))).read()
    rows = np.flatnonzero(np.array(speeches.columns["year"], int) % year_step == 0)
    counts = td.Vectorizer(max_features=n_words, n_jobs=1).fit_transform([speeches.texts[row] for row in rows]).tocoo()
    codes = [np.unique(np.array(speeches.columns[name])[rows], return_inverse=True)[1] for name in ("country", "year")]
    return sp.coo_array((counts.data.astype(float), (*(item_codes[counts.row] for item_codes in codes), counts.col)))


TABLES = {
    "lastfm": read_lastfm,
    "ungd-sample": lambda data_directory: read_ungd(data_directory, 5, 1000),
    "ungd": read_ungd,
}
PEER_SECONDS = {"lastfm": 45, "ungd-sample": 150, "ungd": 170}


def load_table(name: str, data_directory: Path, cache_directory: Path) -> sp.coo_array:
    if not (file := cache_directory / f"{name}.npz").exists():
        X = TABLES[name](data_directory)
        np.savez(file, counts=X.data, coords=X.coords)
    with np.load(file) as arrays:
        return sp.coo_array((arrays["counts"], tuple(arrays["coords"])))


def compute_log_likelihood(X: sp.coo_array, weights: np.ndarray, factors: list[np.ndarray]) -> float:
    """The log-likelihood per count of a CP model that is scaled to a distribution. It scores both libraries."""
    weights = weights * np.prod([factor.sum(axis=0) for factor in factors], axis=0)
    factors = [factor / np.maximum(factor.sum(axis=0), 1e-300) for factor in factors]
    result = 0.0
    for start in range(0, X.nnz, 2**12):
        chunk = slice(start, start + 2**12)
        rows = np.prod([factor[items[chunk]] for factor, items in zip(factors, X.coords, strict=True)], axis=0)
        result += X.data[chunk] @ np.log(np.maximum(rows @ weights / weights.sum(), 1e-300))
    return result / X.data.sum()


def trace_cp_apr(X: sp.coo_array, n_topics: int, seed: int, seconds: float) -> list[tuple[float, float]]:
    """CPU seconds and fit after each outer iteration of CP-APR with its defaults, for about `seconds` in all."""
    import pyttb

    trace, normalize = [], pyttb.ktensor.normalize

    def normalize_and_trace(model, *args, **options):
        nonlocal start
        result = normalize(model, *args, **options)
        if options.get("mode") == X.ndim - 1:  # the last step of an outer iteration
            elapsed_seconds = time.process_time() - start
            trace.append((elapsed_seconds, compute_log_likelihood(X, model.weights, model.factor_matrices)))
            start = time.process_time() - elapsed_seconds
            if elapsed_seconds > seconds:
                raise TimeoutError
        return result

    pyttb.cp_apr(pyttb.sptenrand((5, 5, 5), nonzeros=20), 2, maxiters=1, printitn=0)  # compiles
    tensor = pyttb.sptensor(np.transpose(X.coords), X.data[:, None], X.shape)
    np.random.seed(seed)
    start = time.process_time()
    with mock.patch.object(pyttb.ktensor, "normalize", normalize_and_trace), suppress(TimeoutError):
        pyttb.cp_apr(tensor, n_topics, printitn=0)
    return trace


def time_topicdice(X: sp.coo_array, n_topics: int, seed: int, target: float) -> tuple[float, float]:
    """CPU seconds of a whole fit with the fewest passes that reach `target`, and the fit after 200 passes."""
    settings = {"inverse_temperature": 1, "smoothing": 0, "tol": 0, "random_state": seed, "n_jobs": 1}
    converged_model = td.TensorPLSA(n_topics, **settings).fit(X)
    reached = np.flatnonzero(-np.log(converged_model.history_) >= target + 1e-5)
    if not len(reached):
        return np.inf, compute_log_likelihood(X, converged_model.weights_, converged_model.factors_)
    start = time.process_time()
    model = td.TensorPLSA(n_topics, max_iter=max(1, int(reached[0])), **settings).fit(X)
    seconds = time.process_time() - start
    assert compute_log_likelihood(X, model.weights_, model.factors_) >= target
    return seconds, compute_log_likelihood(X, converged_model.weights_, converged_model.factors_)


def print_held_out_scores(X: sp.coo_array) -> None:
    """Hold out a tenth of the rows, and score those whose items are all known. The last mode is predicted."""
    test_mask = np.random.default_rng(0).random(X.nnz) < 0.1
    in_training_mask = np.all([np.isin(items, items[~test_mask]) for items in X.coords], axis=0)
    train, test = (
        sp.coo_array((X.data[mask], tuple(np.array(X.coords)[:, mask])), X.shape)
        for mask in (~test_mask, test_mask & in_training_mask)
    )
    print("\n| lastfm, held-out rows | Log-likelihood per row | Tag among the 10 predicted |\n|---|--:|--:|")
    for name, model in {
        "K = 1: the commonest tags": td.TensorPLSA(1),
        "K = 20, plain EM": td.TensorPLSA(20, inverse_temperature=1, smoothing=0),
        "K = 20, defaults": td.TensorPLSA(20),
        "K = 100, defaults": td.TensorPLSA(100),
    }.items():
        model.set_params(random_state=0, n_jobs=1).fit(train)
        hits = 0
        for users, artists, tags in np.array_split(np.array(test.coords), 100, axis=1):
            best = np.argpartition(model.predict_mode(2, {0: users, 1: artists}), -10)[:, -10:]
            hits += (best == tags[:, None]).sum()
        print(f"| {name} | {model.log_likelihood(test) / test.data.sum():.2f} | {hits / test.nnz:.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--keep", type=Path, required=True)
    parser.add_argument("--tables", nargs="*", default=list(TABLES), choices=TABLES)
    parser.add_argument("--seeds", type=int, default=3, help="of ours; the slowest counts")
    arguments = parser.parse_args()
    arguments.keep.mkdir(exist_ok=True)
    td.TensorPLSA(2).fit(np.ones((3, 3, 3)))  # compiles

    shape, start = (20_000, 20_000, 500), time.process_time()
    X = sp.coo_array((np.ones(10**6), tuple(np.random.default_rng(0).integers(shape, size=(10**6, 3)).T)), shape)
    td.TensorPLSA(20, random_state=0, n_jobs=1).fit(X).transform(X)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"A million cells of {shape}: {time.process_time() - start:.1f} s; the process peaked at {peak:.0f} MB\n")

    print("| Table | Shape | Cells | CP-APR's fit | Iterations | Its seconds | Ours | Sooner | Our fit in 200 passes |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for name in arguments.tables:
        X = load_table(name, arguments.data, arguments.keep)
        if not (file := arguments.keep / f"{name}-20-0.json").exists():
            file.write_text(json.dumps(trace_cp_apr(X, 20, 0, PEER_SECONDS[name])))
        trace = json.loads(file.read_text())
        for iterations in sorted({min(10, len(trace)), len(trace)}):
            peer_seconds, target = trace[iterations - 1]
            seconds, fits = zip(*(time_topicdice(X, 20, seed, target) for seed in range(arguments.seeds)), strict=True)
            print(
                f"| {name} | {' x '.join(f'{size:,}' for size in X.shape)} | {X.nnz:,} | {target:.3f} | {iterations} | "
                f"{peer_seconds:.0f} | {max(seconds):.2f} | {peer_seconds / max(seconds):.0f}x | {min(fits):.3f} |"
            )
    if "lastfm" in arguments.tables:
        print_held_out_scores(load_table("lastfm", arguments.data, arguments.keep))


if __name__ == "__main__":
    main()
