"""Locate, download and fingerprint the files of a sentence-transformers model, without importing PyTorch."""

import hashlib
import json
import os
import re
import sys
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

from topicdice.core.errors import InputError, Parameter
from topicdice.core.formatting import format_install_hint
from topicdice.core.types import StrPath

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_CONFIG_NAMES = ("modules.json", "config.json")
_METADATA_SUFFIXES = (".json", ".txt", ".model")  # configurations and vocabularies
_WEIGHT_SUFFIXES = (".safetensors", ".bin")
_OTHER_RUNTIMES = ("onnx", "openvino")  # subdirectories with copies of the weights
_PARAMETER = Parameter("embeddings")
_EXAMPLE = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass
class ModelFiles:
    directory: Path
    fingerprint: str

    def get_prompt(self, role: str | None) -> str:
        """Return the prefix that the model expects on a text of `role`, or else its default prefix."""
        prompts = self._settings.get("prompts") or {}
        names = [role, "passage"] if role == "document" else [role]
        return next(filter(None, map(prompts.get, [*names, self._settings.get("default_prompt_name")])), "")

    @cached_property
    def _settings(self) -> dict:
        path = self.directory / "config_sentence_transformers.json"
        try:
            return json.loads(path.read_bytes()) if path.exists() else {}
        except ValueError as error:
            raise InputError(f"{path} is not valid JSON; copy or download the model again.") from error


def normalize_model_name(model: StrPath) -> str:
    """Return the absolute path of a directory, or a Hugging Face name with its owner."""
    name = os.fspath(model)
    if not name.strip():
        raise InputError(t"{_PARAMETER} is empty; pass a model name such as {_EXAMPLE}, a directory or a .npy file.")
    if isinstance(model, str) and _HUB_NAME.fullmatch(name) and not Path(name).exists():
        return name if "/" in name else f"sentence-transformers/{name}"
    return str(Path(name).expanduser().absolute())


def resolve_model_files(model: str, allow_download: bool, expected_fingerprint: str | None) -> ModelFiles:
    """Return the files of `model`, a result of `normalize_model_name`. A local copy is used without network access."""
    if find_spec("sentence_transformers") is None:
        raise InputError(
            t"The {_PARAMETER} model {model} requires sentence-transformers; {format_install_hint('embeddings')}."
        )
    if _HUB_NAME.fullmatch(model):
        directory = _find_snapshot(model, expected_fingerprint)
        if directory is None and not allow_download:
            command = f"hf download {model}" + (f" --revision {expected_fingerprint}" if expected_fingerprint else "")
            raise InputError(f"The embedding model {model} is not on this computer; download it with: {command}")
        directory = directory or _download_snapshot(model, expected_fingerprint)
        return ModelFiles(directory, directory.name)
    directory = Path(model)
    if not _has_model(directory):
        cause = "has no model configuration and weights" if directory.is_dir() else "is not a directory"
        raise InputError(
            t"{_PARAMETER} {model} {cause}; pass the directory of a sentence-transformers model, "
            t"a model name such as {_EXAMPLE}, or a .npy file."
        )
    fingerprint = _hash_directory(directory)
    if expected_fingerprint not in (None, fingerprint):
        raise InputError(f"The embedding model in {model} has changed since fitting; restore it, or fit again.")
    return ModelFiles(directory, fingerprint)


def _is_model_file(path: PurePosixPath) -> bool:
    is_excluded = path.parts[0] in _OTHER_RUNTIMES or any(part.startswith(".") for part in path.parts)
    return not is_excluded and path.suffix in _METADATA_SUFFIXES + _WEIGHT_SUFFIXES


def _list_model_files(directory: Path) -> list[PurePosixPath]:
    paths = (PurePosixPath(path.relative_to(directory).as_posix()) for path in directory.rglob("*") if path.is_file())
    return sorted(filter(_is_model_file, paths))


def _has_model(directory: Path) -> bool:
    has_config = any((directory / name).is_file() for name in _CONFIG_NAMES)
    return has_config and any(path.suffix in _WEIGHT_SUFFIXES for path in _list_model_files(directory))


def _hash_directory(directory: Path) -> str:
    digest = hashlib.sha256()
    for path in _list_model_files(directory):
        with (directory / path).open("rb") as file:
            digest.update(os.fsencode(path) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _find_snapshot(name: str, revision: str | None) -> Path | None:
    """Return the model's directory in the Hugging Face cache, if it has been downloaded."""
    from huggingface_hub import errors, try_to_load_from_cache

    try:
        paths = [try_to_load_from_cache(name, filename, revision=revision) for filename in _CONFIG_NAMES]
    except errors.HFValidationError as error:
        raise _build_unknown_model_error(name) from error
    return next((Path(path).parent for path in paths if isinstance(path, str) and _has_model(Path(path).parent)), None)


def _download_snapshot(name: str, revision: str | None) -> Path:
    """Download the configuration, the vocabulary and one format of the weights, and no code."""
    import httpx2
    from huggingface_hub import errors, model_info, snapshot_download

    try:
        siblings = model_info(name, revision=revision, timeout=30).siblings or []
        paths = list(filter(_is_model_file, (PurePosixPath(sibling.rfilename) for sibling in siblings)))
        safetensors_directories = {path.parent for path in paths if path.suffix == ".safetensors"}
        metadata = [str(path) for path in paths if path.suffix in _METADATA_SUFFIXES]
        weights = [
            str(path)
            for path in paths
            if path.suffix == (".safetensors" if path.parent in safetensors_directories else ".bin")
        ]
        if not weights or set(_CONFIG_NAMES).isdisjoint(metadata):
            raise InputError(t"{_PARAMETER} {name} has no PyTorch model; pass a model such as {_EXAMPLE}.")
        print(f"Downloading {name}", file=sys.stderr, flush=True)
        # The weights are downloaded last, so that `_has_model` is false after an interruption. One worker reuses the
        # connection; httpcore2 cannot open another if HF_HUB_ETAG_TIMEOUT is very large.
        snapshot_download(name, revision=revision, allow_patterns=metadata, max_workers=1)
        return Path(snapshot_download(name, revision=revision, allow_patterns=weights, max_workers=1))
    except (OSError, httpx2.HTTPError) as error:
        if isinstance(error, errors.HfHubHTTPError) and error.response.status_code in (401, 403, 404):
            raise _build_unknown_model_error(name) from error
        cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        raise InputError(
            t"Cannot download the {_PARAMETER} model {name} ({cause:.200}); "
            t"check the network connection, or pass the directory of a local copy."
        ) from error


def _build_unknown_model_error(name: str) -> InputError:
    return InputError(
        t"{_PARAMETER} {name} is neither a directory nor an accessible model on Hugging Face; "
        t"check the spelling (for example, {_EXAMPLE}), or run `hf auth login` for a private model."
    )
