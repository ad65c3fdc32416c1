"""The files that release 0.1.0 wrote. It kept no manifest, so the names are derived from settings.json.

The names and headers here are those of that release, and must not follow later changes.
"""

import csv
import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from topicdice.io.archive.container import CORRUPT_FILE_ERRORS, read_archive
from topicdice.io.atomic import MODEL
from topicdice.io.readers.table import normalize_name
from topicdice.io.writers.csv_files import unescape_cell
from topicdice.io.writers.manifest import DEMO_GROUP, MODEL_GROUP, Entry, Manifest, hash_file

_FIT_FILES = MODEL, "topics.csv", "documents.csv", "settings.json", "report.html"
_COOCCUR_FILES = MODEL, "components.csv", "items.csv", "report.html"
_PARTIAL_FILE = re.compile(r"\.+(.+?)(?:\.[0-9a-f]{8}\.part)+")


def infer_manifest(directory: Path) -> Manifest:
    """The entries for the existing files that the directory's settings.json, or its `cooccur` model, implies."""
    groups: dict[str, str] = {}
    header: dict[str, Any] = {}
    with suppress(*CORRUPT_FILE_ERRORS):
        header = read_archive(directory / MODEL)[0]
    if "columns" in header and "items" in header:
        groups |= dict.fromkeys(_COOCCUR_FILES, MODEL_GROUP)
    with suppress(*CORRUPT_FILE_ERRORS, AttributeError):
        settings = json.loads((directory / "settings.json").read_bytes())
        if settings["format"] == "topicdice settings":
            groups |= dict.fromkeys(_list_fit_files(directory, settings), MODEL_GROUP)
            is_demo = [source.get("path") for source in settings["input"]] == ["docstrings.csv"]
            if is_demo and settings["by"] == ["library"] and _has_header(directory / "docstrings.csv", "id,library,"):
                groups["docstrings.csv"] = DEMO_GROUP
    return {
        name: Entry(group, None if _may_be_edited(directory / name, header) else hash_file(directory / name))
        for name, group in groups.items()
        if (directory / name).is_file()
    }


def remove_partial_files(directory: Path, names: Collection[str]) -> None:
    """Delete the temporary files that a killed process of that release left for these `names`."""
    prefixes = {name[:40] for name in names}
    for path in directory.glob(".*.part"):
        if (match := _PARTIAL_FILE.fullmatch(path.name)) and match[1] in prefixes:
            with suppress(OSError):
                path.unlink()


def _list_fit_files(directory: Path, settings: dict[str, Any]) -> Iterator[str]:
    yield from _FIT_FILES
    if settings["output"].get("excel"):
        yield "results.xlsx"
    if settings["split"] is not None:
        yield "passages.csv"
    if settings["earlier"]:
        yield "changes.csv"
    if "tree" in settings["estimator"]:
        yield from ("tree.csv", "nodes.csv")
    for request in settings["by"]:
        if stem := _find_group_table(directory, request):
            yield f"{stem}.csv"
            if _has_header(directory / f"{stem}.means.csv", "topic,name,mean,low,high"):
                yield f"{stem}.means.csv"


def _find_group_table(directory: Path, request: str) -> str | None:
    """The stem of the table for a `by` value, which may add hints after colons and differ in case from its column."""
    stems = [path.stem for path in directory.glob("by_*.csv") if _has_header(path, "group,documents,topic,name,")]
    segments = request.split(":")
    for segment_count in range(len(segments), 0, -1):
        expected = "by_" + re.sub(r"[^\w-]", "_", ":".join(segments[:segment_count]).strip())[:60]
        matches = (
            [expected]
            if expected in stems
            else [stem for stem in stems if normalize_name(stem) == normalize_name(expected)]
        )
        if len(matches) == 1:
            return matches[0]
    return None


def _has_header(path: Path, prefix: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(100).startswith(prefix.encode("utf-8-sig"))


def _may_be_edited(path: Path, model_header: dict[str, Any]) -> bool:
    """Users type topic names into the workbook and topics.csv. The latter is compared with the generated names."""
    if path.name != "topics.csv":
        return path.name == "results.xlsx"
    with suppress(*CORRUPT_FILE_ERRORS, csv.Error), path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
        has_added_columns = not {"topic", "name", "share", "words", "stability", "flags"}.issuperset(*rows[:1])
        return has_added_columns or [unescape_cell(row["name"]) for row in rows] != model_header["first_names"]
    return True
