"""The manifest: the names and SHA-256 digests of the files that earlier runs wrote."""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple

from topicdice.core.errors import InputError
from topicdice.io.transaction import Transaction, is_base_name

MANIFEST = ".topicdice-manifest.json"
FORMAT, VERSION = "topicdice manifest", 1
MODEL_GROUP, EXPORT_GROUP, DEMO_GROUP, TRANSFORM_GROUP = "model", "export", "demo", "transform"


class Entry(NamedTuple):
    """A run replaces the files of its own `group`. `sha256` is None if the original content is unknown."""

    group: str
    sha256: str | None


Manifest = dict[str, Entry]


def read_manifest(path: Path) -> Manifest | None:
    """Return the entries by file name, or None if the manifest is missing or damaged."""
    try:
        content = json.loads(path.read_bytes())
        is_newer = content["version"] > VERSION
        if not is_newer:
            return {
                name: Entry(entry["group"], entry["sha256"])
                for name, entry in content["files"].items()
                if is_base_name(name)
            }
    except FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, AttributeError:
        return None
    raise InputError(f"{path} is from a newer release; upgrade topicdice.")


def stage_manifest(transaction: Transaction, name: str, manifest: Manifest) -> None:
    files = {file_name: {"group": group, "sha256": sha256} for file_name, (group, sha256) in sorted(manifest.items())}
    content = json.dumps({"format": FORMAT, "version": VERSION, "files": files}, indent=2)
    transaction.stage_file(name).write_text(content + "\n", "utf-8", newline="\n")


def find_recorded_name(manifest: Manifest, path: Path) -> str | None:
    """The name under which `path` is recorded. Its case may differ on a case-insensitive file system."""
    if path.name in manifest:
        return path.name
    for name in manifest:
        recorded = path.with_name(name)
        if name.casefold() == path.name.casefold() and path.exists() and recorded.exists() and path.samefile(recorded):
            return name
    return None


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
