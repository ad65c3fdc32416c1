import csv
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import topicdice as td
from topicdice.cli import main
from topicdice.core.errors import InputError
from topicdice.io.readers.names import save_names
from topicdice.io.writers.manifest import MANIFEST

SAMPLE = Path(__file__).parents[1] / "samples" / "reviews.csv"
FIT_FILES = {MANIFEST, "model.topicdice", "topics.csv", "documents.csv", "settings.json", "report.html"}
FIT_COMMAND = "fit reviews.csv --topics 2 --out out"
REFIT_COMMAND = f"{FIT_COMMAND} --overwrite"
COOCCUR_COMMAND = "cooccur reviews.csv --columns shop stars --topics 2 --out out --overwrite"
# Each process completes its slow imports, signals readiness on stdout, and runs its command when stdin closes.
RUN_AFTER_BARRIER = """
import sys
import topicdice.tasks.search.index
from topicdice.cli import main

print(flush=True)
sys.stdin.read()
sys.exit(main(sys.argv[1:]))
"""


def run_command(command):
    return main(command.split())


def list_names(directory="out"):
    return {path.name for path in Path(directory).iterdir()}


def read_tree():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def run_concurrently(*commands):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [
        subprocess.Popen([sys.executable, "-c", RUN_AFTER_BARRIER, *command.split()], **pipes) for command in commands
    ]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    for process in processes:
        with process:
            process.stdout.read()
    return [process.returncode for process in processes]


def edit_topic_name():
    path = Path("out/topics.csv")
    rows = list(csv.reader(path.read_text("utf-8-sig").splitlines()))
    rows[1][rows[0].index("name")] = "Hardware"
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(rows)
    return path.read_bytes()


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("template")
    shutil.copy(SAMPLE, directory)
    options = ["--topics", "2", "--split", "6", "--by", "SHOP", "--by", "stars", "--by", "date:month"]
    assert main(["fit", str(directory / "reviews.csv"), "--out", str(directory / "out"), *options]) == 0
    return directory


@pytest.fixture(autouse=True)
def working_directory(template_directory, tmp_path, monkeypatch):
    shutil.copytree(template_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["manifest", "release 0.1.0"])
def result_layout(request, working_directory):
    if request.param != "manifest":
        Path("out", MANIFEST).unlink()


def test_refit_deletes_stale_tables_and_preserves_their_copies(result_layout):
    copies = {"by_shop - my notes.csv", "by_region.csv", "by_shop.means.csv", "changes.csv", "results.xlsx"}
    for name in copies:
        shutil.copy("out/by_shop.csv", Path("out", name))
    assert run_command(REFIT_COMMAND) == 0
    assert list_names() == FIT_FILES | copies


def test_previous_result_used_as_input_is_preserved(result_layout):
    content = Path("out/passages.csv").read_bytes()
    assert run_command("fit out/passages.csv --text start --topics 2 --out out --overwrite") == 0
    assert run_command(REFIT_COMMAND) == 0
    assert Path("out/passages.csv").read_bytes() == content


def test_edited_names_are_backed_up_and_not_read_as_documents(result_layout, capsys):
    content = edit_topic_name()
    assert run_command("topics out --names out/topics.csv") == run_command(REFIT_COMMAND) == 0
    assert "kept as topics.edited-1.csv" in capsys.readouterr().err
    assert Path("out/topics.edited-1.csv").read_bytes() == content
    assert list_names() == FIT_FILES | {"topics.edited-1.csv"}
    assert run_command("fit . --topics 2 --out out --overwrite") == 0
    assert "Read 10 documents" in capsys.readouterr().err


def test_edited_stale_table_is_preserved_with_warning(capsys):
    Path("out/by_shop.csv").write_text("annotated")
    assert run_command(REFIT_COMMAND) == 0
    assert "by_shop.csv may hold your edits" in capsys.readouterr().err
    assert Path("out/by_shop.csv").read_text() == "annotated"


@pytest.mark.parametrize(
    "command",
    [
        *(
            f"{REFIT_COMMAND} {flag} out/topics.csv"
            for flag in ("--seed-words", "--stop-words", "--terms", "--vocabulary")
        ),
        f"{REFIT_COMMAND} --model hplsa --tree out/topics.csv",
        f"{REFIT_COMMAND} --from out",
        "fit --settings out --out out --overwrite",
        "fit out/passages.csv --text start --split 3 --out out --overwrite",
        "classify reviews.csv --label shop --stop-words words.txt --out words.txt --overwrite",
        "transform out words.txt --out words.txt --overwrite",
        "index reviews.csv --out reviews.csv --add",
    ],
)
def test_no_input_is_replaced(command, capsys):
    Path("words.txt").write_text("battery\n")
    initial_snapshot = read_tree()
    assert run_command(command) == 2
    assert "also the input" in capsys.readouterr().err
    assert read_tree() == initial_snapshot


@pytest.mark.parametrize(
    ("path", "command"),
    [
        ("new/report.html", "fit reviews.csv --out new --overwrite"),
        ("new/settings.json", "fit reviews.csv --out new --overwrite"),
        ("new/docstrings.csv", "demo --out new --overwrite"),
        ("out/results.xlsx", f"{REFIT_COMMAND} --excel"),
        ("out/items.csv", COOCCUR_COMMAND),
        ("out/frex.csv", "export out --out out --overwrite"),
        ("june-passages.csv", "transform out reviews.csv --out june.csv --overwrite"),
    ],
)
def test_rejects_overwrite_of_file_missing_from_manifest(path, command, capsys):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("{}")
    initial_snapshot = read_tree()
    assert run_command(command) == 2
    assert "not a recorded result" in capsys.readouterr().err
    assert read_tree() == initial_snapshot


def test_cooccur_and_fit_replace_all_previous_results(result_layout):
    assert run_command("export out --out out") == run_command("report out reviews.csv --out out/mine.html") == 0
    assert {"frex.csv", "topics.csv", "by_shop.csv"} < list_names()
    assert run_command(COOCCUR_COMMAND) == 0
    assert list_names() == {MANIFEST, "model.topicdice", "components.csv", "items.csv", "report.html", "mine.html"}
    Path("out", MANIFEST).unlink()
    assert run_command(REFIT_COMMAND) == 0
    assert list_names() == FIT_FILES | {"mine.html"}


def test_transform_replaces_its_sidecar_atomically_and_deletes_a_stale_one(monkeypatch):
    command = "transform out reviews.csv --out new/june.csv --overwrite"
    assert run_command(command) == 0
    Path("new/june.csv").write_text("named by the user")
    initial_snapshot, replace = read_tree(), os.replace

    def fail_for_sidecar(source, destination):
        if Path(destination).name == "june-passages.csv":
            raise PermissionError
        replace(source, destination)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", fail_for_sidecar)
        assert run_command(command) == 2
    assert read_tree() == initial_snapshot
    assert run_command(command) == run_command(REFIT_COMMAND) == run_command(command) == 0
    assert list_names("new") == {"june.csv"}


def test_user_files_in_checkpoint_directory_are_preserved(monkeypatch):
    monkeypatch.setattr("topicdice.io.archive.checkpoints.MIN_INTERVAL_SECONDS", 0)
    monkeypatch.setattr("topicdice.io.archive.checkpoints.MIN_INTERVAL_RATIO", 0)
    Path("new/.checkpoints/unfinished").mkdir(parents=True)
    for name in ("mine.pt", "unfinished/engine"):
        Path("new/.checkpoints", name).write_text("user")
    assert run_command("fit reviews.csv --topics 2 --out new") == 0
    assert {path.name for path in Path("new/.checkpoints").rglob("*")} == {"mine.pt", "unfinished", "engine"}


@pytest.mark.filterwarnings("ignore:No (known )?words")
def test_python_methods_replace_no_input():
    Path("names.csv").write_text("topic,name\n0,Hardware\n")
    model = td.TopicModel(td.LDA(2, random_state=0)).fit("reviews.csv").rename("names.csv")
    index = td.SearchIndex("bm25").fit("reviews.csv")
    initial_snapshot = read_tree()
    for write in (
        lambda: model.save("reviews.csv"),
        lambda: model.write_transform(["battery"], "names.csv", overwrite=True),
        lambda: index.save("reviews.csv"),
        lambda: index.interest(examples="reviews.csv").write(["battery"], "reviews.csv", overwrite=True),
        lambda: td.Recommender().fit("reviews.csv", "shop", "id").save("reviews.csv"),
    ):
        with pytest.raises(InputError, match="also the input"):
            write()
    assert read_tree() == initial_snapshot


def test_concurrent_renames_of_different_topics_are_all_saved():
    for topic in range(2):
        Path(f"{topic}.csv").write_text(f"topic,name\n{topic},Theme {topic}\n")
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(save_names, ["out", "out/model.topicdice"], ["0.csv", "1.csv"]))
    assert td.load("out").topics_.names == ["Theme 0", "Theme 1"]


def test_concurrent_index_additions_are_all_saved():
    assert run_command("index reviews.csv --method bm25 --out new/index") == 0
    for name in "ab":
        Path(f"{name}.csv").write_text(f"id,review\n{name},battery charger\n")
    assert run_concurrently(*(f"index {name}.csv --out new/index --add" for name in "ab")) == [0, 0]
    assert len(td.load("new/index")) == 12 and list_names("new") == {"index"}


def test_one_of_two_concurrent_fits_into_same_directory_is_rejected():
    exit_codes = run_concurrently(*(f"fit reviews.csv --out new --topics {count}" for count in (2, 3)))
    assert sorted(exit_codes) == [0, 2] and list_names("new") == FIT_FILES
    assert len(td.load("new").components_) == (2, 3)[exit_codes.index(0)]
