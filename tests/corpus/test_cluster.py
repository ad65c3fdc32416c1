"""Distributed fits on a Dask scheduler and worker processes that the tests start on the loopback interface."""

import gc
import json
import socket
import subprocess
import sys
import time

import dask.array
import dask.bag
import numpy as np
import pytest
from distributed import Client, Status
from numpy.testing import assert_array_equal

import topicdice as td
from topicdice.cli import main
from topicdice.runtime import cluster, workers
from topicdice.runtime.progress import watch_progress

pytestmark = pytest.mark.filterwarnings("ignore:No known words")
LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def dask_cluster(tmp_path_factory):
    """A connected client and the list of worker processes."""
    directory, started_processes = tmp_path_factory.mktemp("dask"), []

    def start_process(*arguments):
        command = [
            sys.executable,
            "-m",
            "dask",
            *arguments,
            *LOOPBACK_OPTIONS,
            "--scheduler-file",
            directory / "scheduler.json",
        ]
        started_processes.append(subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL))
        return started_processes[-1]

    try:
        start_process("scheduler", "--port", "0")
        worker_processes = [
            start_process("worker", "--no-nanny", "--nthreads", threads, "--local-directory", directory)
            for threads in "12"
        ]
        with Client(scheduler_file=directory / "scheduler.json", timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            yield client, worker_processes
    finally:
        for process in started_processes:
            process.kill()
            process.wait()


@pytest.fixture
def client(dask_cluster):
    return dask_cluster[0]


def build_lda():
    return td.LDA(5, max_iter=7, random_state=0)


@pytest.mark.parametrize("model", ["lda", "plsa"])
def test_cluster_fit_matches_local_vocabulary_and_perplexity(model, client, reviews_path, tmp_path):
    command = ["fit", str(reviews_path), "--model", model, "--topics", "5", "--max-iter", "16", "--by", "shop", "--out"]
    assert main([*command, str(tmp_path / "local")]) == 0
    assert main([*command, str(tmp_path / "cluster"), "--cluster", client.scheduler.address]) == 0
    local_model, cluster_model = (
        td.load(tmp_path / "local" / "model.topicdice"),
        td.load(tmp_path / "cluster" / "model.topicdice"),
    )
    assert cluster_model.vectorizer_.lexicon_ == local_model.vectorizer_.lexicon_
    assert cluster_model.perplexity(reviews_path) == pytest.approx(local_model.perplexity(reviews_path), rel=0.02)
    assert main(["transform", str(tmp_path / "cluster"), str(reviews_path), "--out", str(tmp_path / "again.csv")]) == 0
    assert (tmp_path / "cluster" / "documents.csv").read_bytes() == (tmp_path / "again.csv").read_bytes()
    settings = [json.loads((tmp_path / name / "settings.json").read_bytes()) for name in ("cluster", "local")]
    assert settings[0] == settings[1] | {"topics_sha256": settings[0]["topics_sha256"]}


def test_estimator_fits_dask_array(client, review_records):
    X = td.Vectorizer().fit_transform([row["text"] for row in review_records]).toarray()
    dask_counts = dask.array.from_array(X, (400, 300))
    model = td.LDA(5, method="gibbs", max_iter=6, random_state=0).fit(dask_counts)
    assert model.topic_sizes_.sum() == pytest.approx(X.sum())
    assert model.perplexity(X) == pytest.approx(td.LDA(**model.get_params()).fit(X).perplexity(X), rel=0.02)
    with pytest.raises(td.InputError, match="Negative"):
        build_lda().fit(dask_counts - 1)
    with pytest.raises(td.InputError, match="fix its chunks"):
        build_lda().fit(dask_counts.map_blocks(np.tile, 2, dtype=X.dtype))


def test_parse_error_in_file_split_reports_absolute_line_number(client, tmp_path):
    lines = ['{"text": "a line of a long file, with some words in it"}'] * 9000
    lines[8000] = "{broken"
    (tmp_path / "texts.jsonl").write_text("\n".join(lines))
    with pytest.raises(td.InputError, match=r"Line 8001 of .*texts\.jsonl is not valid JSON"):
        td.TopicModel(build_lda()).fit(tmp_path / "texts.jsonl", cluster=client)


def test_cluster_rejects_unsupported_input_and_estimator(client, reviews_path):
    with pytest.raises(td.InputError, match="give a cluster files, or a Dask collection"):
        td.TopicModel(build_lda()).fit(["a text in the client"], cluster=client)
    with pytest.raises(td.InputError, match="Unigram needs all the counts"):
        td.TopicModel(td.Unigram()).fit(reviews_path, cluster=client)


def test_connection_error_names_scheduler_address(reviews_path, tmp_path, capsys, monkeypatch):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused_socket.getsockname()[1]}"
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT", 0.3)
    assert main(["fit", str(reviews_path), "--cluster", address, "--out", str(tmp_path / "out")]) == 2
    assert capsys.readouterr().err.startswith(f"topicdice: No Dask scheduler answers at '{address}'")
    assert not list(tmp_path.iterdir())


def test_fit_waits_for_paused_workers_until_timeout(client, review_records, monkeypatch):
    def set_paused(is_paused, resume_after=None, dask_worker=None):  # nested, so that it is pickled by value
        """Set the status of `dask_worker`, and `memory_pause_fraction` so that its monitor does not revert it."""
        dask_worker.memory_manager.memory_pause_fraction = 1e-12 if is_paused else 0.8
        dask_worker.status = Status.paused if is_paused else Status.running
        if resume_after:
            dask_worker.loop.call_later(resume_after, set_paused, False, None, dask_worker)

    bag = dask.bag.from_sequence(review_records[:300], npartitions=2)
    expected = td.TopicModel(build_lda()).fit(bag).components_
    monkeypatch.setattr(cluster, "WORKER_TIMEOUT", 1)
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT", 0.3)
    with watch_progress(lambda progress: progress.passes == 4 and client.run(set_paused, True, 2.5)):
        assert_array_equal(td.TopicModel(build_lda()).fit(bag).components_, expected)

    monkeypatch.setattr(cluster, "PAUSE_TIMEOUT", 0.3)
    try:
        client.run(set_paused, True)
        with pytest.raises(td.InputError, match="Every Dask worker has been paused"):
            td.TopicModel(build_lda()).fit(bag)
    finally:
        client.run(set_paused, False)


def test_model_is_invariant_to_worker_failure_and_worker_count(dask_cluster, review_records):
    """Must run last, because it kills one of the two module-scoped workers."""
    client, (first_worker, _) = dask_cluster
    bag = dask.bag.from_sequence([*review_records, *review_records[:5]], npartitions=6).filter(
        lambda row: row is not None
    )
    two_worker_model = td.TopicModel(build_lda()).fit(bag)
    doc_topic = two_worker_model.doc_topic_
    assert two_worker_model.results_.ids == [str(row) for row in range(1, len(review_records) + 6)]
    assert np.allclose(doc_topic, two_worker_model.transform([*review_records, *review_records[:5]]))

    with watch_progress(lambda progress: progress.passes == 4 and first_worker.kill()):
        recovered_model = td.TopicModel(build_lda()).fit(bag)
    assert len(client.nthreads()) == 1
    one_worker_model = td.TopicModel(build_lda()).fit(bag)
    for model in (recovered_model, one_worker_model):
        assert_array_equal(model.components_, two_worker_model.components_)
        assert_array_equal(model.doc_topic_, doc_topic)

    del two_worker_model, recovered_model, one_worker_model, model
    gc.collect()
    deadline = time.monotonic() + 10
    while any(client.run(lambda: len(workers._sessions)).values()):  # garbage collection releases the sessions
        assert time.monotonic() < deadline
        time.sleep(0.05)
