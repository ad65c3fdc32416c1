"""The settings from which an edited model can be built again."""

from dataclasses import replace
from typing import Any

from topicdice.core.edits import Edit
from topicdice.core.errors import InputError
from topicdice.io.readers.documents import get_source_paths
from topicdice.io.writers.outputs import SETTINGS
from topicdice.pipeline.editing.documents import EditInput
from topicdice.pipeline.settings import EDITED_MODEL_ROLE, Settings
from topicdice.pipeline.state import FittedState
from topicdice.pipeline.transform import ReadKeywords
from topicdice.text.embeddings import open_embeddings

_INPUT_ROLES = "input", "vocabulary", "embeddings"
_READ_OPTIONS = "text", "id", "sheet"


def resolve_input(state: FittedState, data: Any, read_keywords: ReadKeywords) -> tuple[Any, ReadKeywords]:
    """Return the data and keywords of an edit. The files of the fit are read with the options of the fit.

    A streamed fit has no documents in memory, so `data` defaults to its files.
    """
    settings = state.fit_record.settings if state.fit_record else _find_settings(state)
    if not settings or not (input_paths := settings.get_paths("input")):
        return data, read_keywords
    if data is None and state.training and not state.training.corpus.is_in_memory:
        data = None if settings.find_changed_paths("input") else input_paths
    if [path.expanduser().resolve() for path in get_source_paths(data)] != input_paths:
        return data, read_keywords
    defaults = {name: settings.read_keywords.get(name) for name in ("header", "encoding")}
    defaults |= {role: paths[0] for role in ("vocabulary", "embeddings") if (paths := settings.get_paths(role))}
    return data, defaults | {name: value for name, value in read_keywords.items() if value is not None}


def build_edit_settings(
    state: FittedState, edit: Edit, edit_input: EditInput, embeddings: Any, by: list[str]
) -> Settings:
    """Return the settings of `state` followed by `edit`, if they are known and have the same input.

    Otherwise the settings start from the model file of `state`.
    """
    previous, reader = _find_settings(state), edit_input.reader
    read_options = reader.read_options if reader else state.read_options
    settings = Settings.from_parameters(state.estimator, state.vectorizer, state.split, state.runs, read_options, by)
    if reader:
        settings.record_input(reader.source, edit_input.corpus, edit_input.vocabulary)
    elif state.fit_record:
        settings.sources |= {role: state.fit_record.settings.sources[role] for role in _INPUT_ROLES}
    if embeddings is not None:
        settings.record_embeddings(embeddings, open_embeddings(embeddings))
    elif state.fit_record:
        settings.sources["embeddings"] = state.fit_record.settings.sources["embeddings"]
    has_same_options = not reader or (
        previous is not None
        and all(getattr(reader.resolved_options, name) == getattr(state.read_options, name) for name in _READ_OPTIONS)
    )
    if previous and has_same_options and _list_input_hashes(previous) == _list_input_hashes(settings):
        sources = previous.sources | {role: settings.sources[role] for role in _INPUT_ROLES}
        return replace(previous, by=by, sources=sources, edits=[*previous.edits, edit], release=settings.release)
    settings.record_previous_model(state.topics, [state.model_path] if state.model_path else [], EDITED_MODEL_ROLE)
    settings.edits = [edit]
    return settings


def _find_settings(state: FittedState) -> Settings | None:
    """Return the settings of the fit, or those beside the model file, if they produced the current topics."""
    settings = state.fit_record.settings if state.fit_record else None
    if settings is None and state.model_path and (path := state.model_path.with_name(SETTINGS)).is_file():
        try:
            settings = Settings.read_file(path)
        except InputError:  # an unrelated or damaged file; the edit does not need it
            return None
    return settings if settings and settings.has_produced(state.topics) else None


def _list_input_hashes(settings: Settings) -> list[list[str]]:
    return [[source["sha256"] for source in settings.sources[role]] for role in _INPUT_ROLES]
