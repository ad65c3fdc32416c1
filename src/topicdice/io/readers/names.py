"""Read user-defined topic names from a table."""

import re
import warnings
from pathlib import Path

from topicdice.core.errors import ErrorCode, InputError, InputWarning
from topicdice.core.topics import Topics
from topicdice.core.types import StrPath
from topicdice.io.archive.container import get_archive_path, read_archive, write_archive
from topicdice.io.archive.topics import extract_topics
from topicdice.io.atomic import lock_file
from topicdice.io.readers.documents import DocumentReader, ReadOptions
from topicdice.io.readers.table import format_cell, normalize_name
from topicdice.io.writers.csv_files import unescape_cell

_TOPIC_NUMBER = re.compile(r"(?:topic[_ ]?)?(\d{1,9})(?:[.,]0+)?", re.IGNORECASE)
_COMPARED_WORD_COUNT = 5  # words of a row; half must be among twice as many top words of the topic


def save_names(model: StrPath, names: StrPath, encoding: str | None = None) -> tuple[Topics, int]:
    """Update only the names in a model file. Return the topics and the number of changed names."""
    with lock_file(path := get_archive_path(model)):
        header, arrays = read_archive(model)
        topics = extract_topics(model, header, arrays)
        if header["kind"] != "topic_model":
            raise InputError(f"{model} stores no topic names; use a model written by `topicdice fit`.")
        previous_names = list(topics.names)
        topics.rename(read_names(names, topics, encoding))
        write_archive(path, header | {"names": topics.names, "first_names": topics.generated_names}, arrays)
    return topics, sum(map(str.__ne__, previous_names, topics.names, strict=True))


def read_names(path: StrPath, topics: Topics, encoding: str | None = None) -> dict[int, str]:
    """Read the columns `topic` and `name`. A `words` column, if present, must match `topics`.

    Generated names are omitted, so that they never replace user-defined names.
    """
    reader = DocumentReader(Path(path), ReadOptions(("name",), "topic", encoding=encoding), ReadOptions(sheet="Topics"))
    top_words = topics.get_top_words(2 * _COMPARED_WORD_COUNT)
    reader.language_sample = "".join(map("".join, top_words))
    try:
        rows = reader.read()
    except InputError as error:
        if error.code in (ErrorCode.MISSING_COLUMN, ErrorCode.AMBIGUOUS_SHEET):
            raise InputError(f"{path} needs the columns topic and name; start from the fit's topics.csv.") from error
        raise
    for message in reader.describe_encodings():
        warnings.warn(message, InputWarning, stacklevel=3)
    word_cells = next(
        (cells for name, cells in rows.columns.items() if normalize_name(name) == "words"), [""] * len(rows.ids)
    )
    names: dict[int, str] = {}
    for label, cell, word_cell in zip(rows.ids, rows.texts, word_cells, strict=True):
        name = unescape_cell(format_cell(cell))
        if not label and not name:
            continue
        if "??" in name + format_cell(word_cell)[:20]:
            raise InputError(f"{path} has ?? in place of unencodable characters; save it as CSV UTF-8 or as .xlsx.")
        if not (match := _TOPIC_NUMBER.fullmatch(label)):
            raise InputError(f"{path} assigns the name {name!r:.60} to {label!r:.60}; use the topic's number.")
        if (topic := int(match[1])) >= len(top_words):
            raise InputError(
                f"{path} names topic {topic}, and this model's topics end at {len(top_words) - 1}; use its topics.csv."
            )
        words = unescape_cell(format_cell(word_cell)).lower().split()[:_COMPARED_WORD_COUNT]
        if 2 * sum(normalize_name(word) in map(normalize_name, top_words[topic]) for word in words) < len(words):
            raise InputError(
                f"{path} is for another model: its topic {topic} is '{' '.join(words[:3])}', and this model's is "
                f"'{' '.join(top_words[topic][:3])}'; start from this model's topics.csv."
            )
        if names.setdefault(topic, name) != name:
            raise InputError(f"{path} assigns topic {topic} two names; keep one of its rows.")
    return {topic: name for topic, name in names.items() if name != topics.generated_names[topic]}
