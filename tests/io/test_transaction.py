import errno
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from topicdice.core.errors import InputError
from topicdice.io.archive.container import read_archive, write_archive
from topicdice.io.atomic import lock_file, replace_atomically
from topicdice.io.transaction import await_commit
from topicdice.io.writers import outputs
from topicdice.io.writers.manifest import MANIFEST, read_manifest

SAMPLES = Path(__file__).parents[1] / "samples"
OLD, NEW = {"a": "old a", "b": "old b", "stale": "old"}, {"a": "new a", "b": "new b", "added": "new"}

# Child N works in its own copy of the directory, and gets SIGKILL before its Nth change to the file system.
KILL_AT_EVERY_STEP = f"""
import itertools, os, shutil, signal, sys
from pathlib import Path
import filelock
from topicdice.io.readers import documents
from topicdice.io.writers import outputs

root = Path(sys.argv[1])
for step in itertools.count():
    shutil.copytree(root / "template", root / str(step))
    if not os.fork():
        counter = itertools.count()
        def kill_at_step(event, _):
            if event in ("os.rename", "os.link", "os.remove", "os.rmdir", "os.mkdir") and next(counter) == step:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(kill_at_step)
        writers = {{name: lambda path, text=text: path.write_text(text) for name, text in {NEW!r}.items()}}
        outputs.write_directory(root / str(step), writers, overwrite=True)
        os._exit(0)
    if os.waitstatus_to_exitcode(os.wait()[1]) != -signal.SIGKILL:
        break
"""
INCREMENT_COUNTER = """
import sys
from pathlib import Path
from topicdice.io.atomic import lock_file, replace_atomically

path = Path(sys.argv[1])
print(flush=True)
sys.stdin.read()
for _ in range(40):
    with lock_file(path):
        value = int(path.read_text())
        with replace_atomically(path) as staged:
            staged.write_text(str(value + 1))
"""


def write_results(directory, contents, **options):
    writers = {name: lambda path, text=text: path.write_text(text) for name, text in contents.items()}
    outputs.write_directory(directory, writers, **{"overwrite": True} | options)


def read_results(directory):
    """All entries but the manifest, so that a leftover makes a comparison fail."""
    return {path.name: path.is_file() and path.read_text() for path in directory.iterdir() if path.name != MANIFEST}


def inject_rename_failure(monkeypatch, should_fail):
    replace = os.replace

    def replace_or_fail(source, destination):
        if should_fail(Path(destination)):
            raise PermissionError(errno.EACCES, "Permission denied", str(source))
        replace(source, destination)

    monkeypatch.setattr(os, "replace", replace_or_fail)


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_a_failure_of_any_rename_restores_every_file(tmp_path, monkeypatch, has_hard_links):
    def refuse_link(*_, **__):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not has_hard_links:
        monkeypatch.setattr(os, "link", refuse_link)
    write_results(tmp_path, OLD)
    manifest = (tmp_path / MANIFEST).read_bytes()
    for failing_index in range(5):  # one deletion, three results and the manifest
        with monkeypatch.context() as patch, pytest.raises(PermissionError) as raised:
            inject_rename_failure(patch, lambda _, calls=count(), index=failing_index: next(calls) == index)  # noqa: B008
            write_results(tmp_path, NEW)
        assert Path(raised.value.filename).parent == tmp_path
        assert read_results(tmp_path) == OLD and (tmp_path / MANIFEST).read_bytes() == manifest
    write_results(tmp_path, NEW)
    assert read_results(tmp_path) == NEW


def test_a_file_that_stays_locked_needs_no_rename_to_be_restored(tmp_path, monkeypatch):
    write_results(tmp_path, OLD)
    inject_rename_failure(monkeypatch, lambda destination: destination == tmp_path / "b")
    with pytest.raises(PermissionError):
        write_results(tmp_path, NEW)
    assert read_results(tmp_path) == OLD


def test_a_reader_repeats_a_failed_rollback_and_keeps_later_edits(tmp_path, monkeypatch):
    write_archive(tmp_path / "model.topicdice", {}, {})
    write_results(tmp_path, OLD)
    with monkeypatch.context() as patch, pytest.raises(PermissionError):
        calls = count()
        inject_rename_failure(patch, lambda _: next(calls) >= 2)
        write_results(tmp_path, NEW)
    assert (tmp_path / "a").read_text() == "new a"
    (tmp_path / "a").write_text("edited after the failure")
    read_archive(tmp_path)
    (tmp_path / "model.topicdice").unlink()
    assert read_results(tmp_path) == OLD | {"a.edited-1": "edited after the failure"}


@pytest.mark.skipif(sys.platform == "win32", reason="fork and SIGKILL")
def test_a_kill_at_any_step_leaves_all_old_or_all_new_files_and_the_next_run_cleans_up(tmp_path):
    write_results(tmp_path / "template", OLD)
    subprocess.run([sys.executable, "-c", KILL_AT_EVERY_STEP, tmp_path], check=True, timeout=120)
    outcomes = []
    for directory in tmp_path.glob("[0-9]*"):
        await_commit(directory)
        visible = {name: text for name, text in read_results(directory).items() if not name.startswith(".")}
        assert visible in (OLD, NEW) and read_manifest(directory / MANIFEST).keys() == visible.keys()
        outcomes.append(visible == NEW)
        write_results(directory, {"a": "third"})
        assert read_results(directory) == {"a": "third"}
    assert outcomes.count(False) >= 10 and outcomes.count(True) >= 2


def test_removes_stale_temporary_files_unless_their_writer_is_running(tmp_path):
    (tmp_path / ".dead.csv.topicdice-tmp" / "new").mkdir(parents=True)
    for name in (".dead.csv.topicdice-lock", ".a.0123abcd.part", "..a.0123abcd.part.89abcdef.part"):
        (tmp_path / name).touch()
    (tmp_path / ".download.0123abcd.part").write_text("user")
    with outputs.write_files(tmp_path / "alive.csv", overwrite=False) as (staged,), ThreadPoolExecutor() as pool:
        staged.write_text("alive")
        pool.submit(write_results, tmp_path, {"a": "new"}).result()
    assert read_results(tmp_path) == {"a": "new", "alive.csv": "alive", ".download.0123abcd.part": "user"}


def test_concurrent_processes_lose_no_update_and_leave_no_lock_file(tmp_path):
    (counter := tmp_path / "counter").write_text("0")
    command = [sys.executable, "-c", INCREMENT_COUNTER, counter]
    processes = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda process: process.communicate(timeout=120), processes))
    assert read_results(tmp_path) == {"counter": "120"}


def test_of_concurrent_writers_of_a_new_file_one_succeeds(tmp_path):
    def write_file(text):
        try:
            with outputs.write_files(tmp_path / "new" / "a", overwrite=False) as (staged,):
                staged.write_text(text)
        except InputError:
            return None
        return text

    with ThreadPoolExecutor(4) as pool:
        (written_text,) = filter(None, pool.map(write_file, "wxyz"))
    assert read_results(tmp_path / "new") == {"a": written_text}


def test_a_recorded_file_uses_the_directory_lock_and_updates_its_digest(tmp_path, monkeypatch):
    monkeypatch.setattr(outputs, "_RESERVE_TIMEOUT_SECONDS", 0)
    write_results(tmp_path, OLD)

    def reserve_directory():
        with outputs.reserve_directory(tmp_path, [], overwrite=True):
            pass

    with lock_file(tmp_path / "a"), replace_atomically(tmp_path / "a") as staged, ThreadPoolExecutor() as pool:
        staged.write_text("updated")
        with pytest.raises(InputError, match="Another process is writing"):
            pool.submit(reserve_directory).result()
    write_results(tmp_path, NEW)
    assert read_results(tmp_path) == NEW


def test_a_partial_update_keeps_the_other_results(tmp_path):
    write_results(tmp_path, OLD)
    with outputs.lock_directory(tmp_path):
        write_results(tmp_path, {"a": "updated"}, prune=False)
    assert read_results(tmp_path) == OLD | {"a": "updated"}
    assert outputs.load_manifest(tmp_path).keys() == OLD.keys()


def test_a_file_that_appears_while_results_are_written_is_not_replaced(tmp_path):
    with pytest.raises(InputError, match="not a recorded result"):
        outputs.write_directory(tmp_path, {"a": lambda _: (tmp_path / "a").write_text("user")}, overwrite=True)
    assert read_results(tmp_path) == {"a": "user"}


def test_a_name_that_changes_case_survives_on_a_case_insensitive_file_system(tmp_path, monkeypatch):
    def resolve_case(argument):
        if isinstance(argument, str | Path) and (path := Path(argument)).parent == tmp_path:
            return next((entry for entry in tmp_path.iterdir() if entry.name.lower() == path.name.lower()), path)
        return argument

    def ignore_case(function):
        return lambda *arguments, **options: function(*map(resolve_case, arguments), **options)

    write_results(tmp_path, {"by_shop.csv": "old"})
    with monkeypatch.context() as patch:
        for name in ("stat", "lstat", "replace", "link", "unlink"):
            patch.setattr(os, name, ignore_case(getattr(os, name)))
        for name in ("open", "exists", "is_file"):
            patch.setattr(Path, name, ignore_case(getattr(Path, name)))
        assert (tmp_path / "BY_SHOP.csv").exists()
        write_results(tmp_path, {"by_Shop.csv": "new"})
    assert read_results(tmp_path) == {"by_Shop.csv": "new"}
    assert list(outputs.load_manifest(tmp_path)) == ["by_Shop.csv"]


def test_the_first_manifest_format_is_read(tmp_path):
    shutil.copy(SAMPLES / "manifest-1.json", tmp_path / MANIFEST)
    (tmp_path / "stale").write_text("old")
    assert outputs.load_manifest(tmp_path)["a"].group == "model"
    write_results(tmp_path, NEW)
    assert read_results(tmp_path) == NEW


def test_a_manifest_has_no_effect_outside_its_directory(tmp_path):
    write_results(tmp_path / "out", OLD)
    (tmp_path / "stale").write_text("old")
    manifest_path = tmp_path / "out" / MANIFEST
    manifest_path.write_text(manifest_path.read_text().replace('"stale"', '"../stale"'))
    write_results(tmp_path / "out", NEW)
    assert (tmp_path / "stale").exists()


@pytest.mark.parametrize(("content", "message"), [("{", "not a recorded result"), ('{"version": 2}', "newer release")])
def test_an_unreadable_manifest_permits_no_replacement(tmp_path, content, message):
    write_results(tmp_path, OLD)
    (tmp_path / MANIFEST).write_text(content)
    with pytest.raises(InputError, match=message):
        write_results(tmp_path, NEW)
    assert read_results(tmp_path) == OLD
