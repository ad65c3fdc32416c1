import errno
import gc
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import topicdice as td
from topicdice.cli import main
from topicdice.io.archive import checkpoints
from topicdice.runtime.progress import watch_progress

pytestmark = pytest.mark.filterwarnings("ignore:No known words")
KILL_AFTER_PASS_5_SCRIPT = """
import os, sys
from topicdice.cli import main
from topicdice.io.archive import checkpoints
from topicdice.runtime.progress import watch_progress
checkpoints.MIN_INTERVAL_SECONDS = checkpoints.MIN_INTERVAL_RATIO = 0
with watch_progress(lambda progress: progress.passes == 5 and os.kill(os.getpid(), 9)):
    main(sys.argv[1:])
"""


@pytest.fixture(scope="module")
def X(review_records):
    return td.Vectorizer().fit_transform([row["text"] for row in review_records[:600]])


@pytest.fixture
def per_pass_checkpoints(monkeypatch, small_shards):
    monkeypatch.setattr(checkpoints, "MIN_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "MIN_INTERVAL_RATIO", 0)


def run_interrupted_fit(estimator, X, directory, failing_pass, error=None):
    def raise_at_pass(progress):
        if progress.passes == failing_pass:
            raise error or OSError(errno.ENOSPC, "No space left on device")

    with (
        pytest.raises(type(error) if error else OSError),
        td.checkpoints(directory),
        watch_progress(raise_at_pass),
    ):
        estimator.fit(X)


def record_fit_passes(estimator, X, directory):
    passes = []
    with td.checkpoints(directory), watch_progress(lambda progress: passes.append(progress.passes)):
        estimator.fit(X)
    return passes


@pytest.mark.parametrize(
    ("estimator", "failing_pass"),
    [
        (td.LDA(5, max_iter=9, seed_words=[[3, 4]]), 5),
        (td.LDA(5, max_iter=8, method="gibbs"), 6),
        (td.LDA(5, max_iter=7, method="variational"), 4),
        (td.PLSA(5, max_iter=16), 6),  # during the hyperparameter search
        (td.PLSA(5, max_iter=16), 13),  # after the hyperparameter search
        (td.UnigramMixture(5, max_iter=5, tol=0), 3),
    ],
)
def test_fit_resumed_after_enospc_matches_uninterrupted_fit(estimator, failing_pass, X, tmp_path, per_pass_checkpoints):
    expected_attributes = dict(vars(estimator.set_params(random_state=0).fit(X)))
    run_interrupted_fit(estimator, X, tmp_path / "fit", failing_pass)
    with pytest.warns(UserWarning, match=f"Resumed from the checkpoint after pass {failing_pass}"):
        assert record_fit_passes(estimator, X, tmp_path / "fit") == list(
            range(failing_pass, expected_attributes["n_iter_"] + 1)
        )
    for name in expected_attributes.keys() & estimator._schema.results.keys():
        assert_array_equal(getattr(estimator, name), expected_attributes[name])
    assert not list((tmp_path / "fit").iterdir())


def test_resume_requires_identical_fit_and_intact_checkpoint(X, tmp_path, per_pass_checkpoints):
    estimator = td.LDA(5, max_iter=5, random_state=0)
    run_interrupted_fit(estimator, X, tmp_path / "fit", 3)
    modified_counts = X.copy()
    modified_counts.data[-1] += 1
    for settings, counts in (({"random_state": 1}, X), ({"tol": 0.1}, X), ({"max_iter": 6}, X), ({}, modified_counts)):
        shutil.copytree(tmp_path / "fit", tmp_path / "copy", dirs_exist_ok=True)
        assert record_fit_passes(td.LDA(**estimator.get_params() | settings), counts, tmp_path / "copy")[0] == 1

    (block,) = (tmp_path / "fit").glob("*/*/0")
    header, arrays = checkpoints.read_archive(block)
    checkpoints.write_archive(block, header, {name: array + 1 for name, array in arrays.items()})
    with pytest.warns(UserWarning, match="damaged"):
        assert record_fit_passes(estimator, X, tmp_path / "fit")[0] == 1


@pytest.mark.skipif(sys.platform != "linux", reason="requires /proc")
@pytest.mark.parametrize("estimator", [td.LDA(5, max_iter=4), td.PLSA(5, max_iter=16)])
def test_blocks_are_unmapped_between_passes(estimator, review_records, tmp_path, per_pass_checkpoints):
    memory_maps = []
    gc.disable()
    try:
        with (
            td.checkpoints(tmp_path),
            watch_progress(lambda _: memory_maps.append(Path("/proc/self/maps").read_text())),
        ):
            td.TopicModel(estimator).fit(review_records[:600], memory="1GB", scratch=tmp_path)
    finally:
        gc.enable()
    assert len(memory_maps) == estimator.max_iter and str(tmp_path) not in "".join(memory_maps)


def test_keyboard_interrupt_deletes_checkpoints(X, tmp_path, per_pass_checkpoints):
    run_interrupted_fit(td.LDA(5), X, tmp_path / "new" / "fit", 3, KeyboardInterrupt())
    assert not list(tmp_path.iterdir())


def test_enospc_during_checkpoint_does_not_abort_fit(X, tmp_path, per_pass_checkpoints, monkeypatch):
    def raise_enospc(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(checkpoints, "write_archive", raise_enospc)
    with pytest.warns(UserWarning, match="No checkpoint was written .* No space left"):
        assert record_fit_passes(td.LDA(5, max_iter=3), X, tmp_path) == [1, 2, 3]


@pytest.mark.skipif(sys.platform == "win32", reason="requires POSIX signals and file modes")
def test_command_resumes_after_sigkill(reviews_path, tmp_path, capsys):
    command = ["fit", str(reviews_path), "--topics", "5", "--max-iter", "12", "--memory", "2GB", "--out"]
    output_directory = tmp_path / "out"
    assert (
        subprocess.run(
            [sys.executable, "-c", KILL_AFTER_PASS_5_SCRIPT, *command, output_directory], check=False
        ).returncode
        == -9
    )
    checkpoint_directory, lock_path = sorted(output_directory.iterdir())
    assert (checkpoint_directory.name, lock_path.name) == (".checkpoints", ".topicdice-lock")
    assert checkpoint_directory.stat().st_mode & 0o077 == 0
    assert not any(b"batter" in path.read_bytes() for path in checkpoint_directory.glob("*/*"))
    assert main([*command, str(output_directory), "--text", "typo"]) == 2
    (output_directory / ".documents.csv.0123abcd.part").touch()

    assert main([*command, str(output_directory)]) == main([*command, str(tmp_path / "uninterrupted")]) == 0
    assert "Resumed from the checkpoint after pass 5." in capsys.readouterr().err
    assert {path.name for path in output_directory.iterdir()} == {
        path.name for path in (tmp_path / "uninterrupted").iterdir()
    }
    for name in ("model.topicdice", "documents.csv"):
        assert (output_directory / name).read_bytes() == (tmp_path / "uninterrupted" / name).read_bytes()
