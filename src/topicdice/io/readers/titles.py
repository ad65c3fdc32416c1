"""Prepend title columns to the texts of an input whose text column was inferred."""

from collections.abc import Mapping, Sequence
from typing import Any

from topicdice.io.readers.table import format_cell, normalize_name

_TITLE_NAMES = ("title", "subject", "headline", "标题", "標題")


def prepend_titles(texts: list[Any], columns: Mapping[str, Sequence[Any]]) -> list[Any]:
    """Prepend the values of each title column to `texts`. Token lists are returned unchanged."""
    for name, titles in columns.items():
        if normalize_name(name) in _TITLE_NAMES and texts and isinstance(texts[0], str):
            texts = [f"{format_cell(title)}\n\n{text}" for title, text in zip(titles, texts, strict=True)]
    return texts
