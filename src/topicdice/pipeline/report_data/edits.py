"""The edits of a model, as the report's method view describes them."""

from collections.abc import Sequence
from typing import Any

from topicdice.core.edits import Edit


def describe_edits(edits: Sequence[Edit]) -> list[list[dict[str, Any]]]:
    """Return each edit's operations: the key of a localized sentence, its count `n`, and its topics or words."""
    return [
        [
            *(_describe_operation("merged", edit, group) for group in edit.merge),
            *(_describe_operation("split", edit, [topic]) | {"n": count} for topic, count in edit.split.items()),
            *[_describe_operation("dropped", edit, edit.drop)] * bool(edit.drop),
            *[{"key": "removed", "n": len(edit.remove_words), "words": edit.remove_words}] * bool(edit.remove_words),
            *[_describe_operation("renamed", edit, list(edit.rename))] * bool(edit.rename),
        ]
        for edit in edits
    ]


def _describe_operation(key: str, edit: Edit, topics: list[int]) -> dict[str, Any]:
    return {"key": key, "n": len(topics), "topics": [(topic, edit.top_words.get(topic, [])) for topic in topics]}


def count_fitted_topics(edits: Sequence[Edit], topic_count: int) -> int:
    """Return the number of topics before `edits`, which left `topic_count`."""
    return topic_count + sum(
        len(edit.drop) + sum(len(group) - 1 for group in edit.merge) - sum(count - 1 for count in edit.split.values())
        for edit in edits
    )


def generate_edit_code(edits: Sequence[Edit], data_keywords: str = "") -> str:
    """Return a line of Python for each edit of `model`. Only the first needs the `data_keywords` of a loaded model."""
    lines = []
    for index, edit in enumerate(edits):
        keywords = [f"{name}={value!r}" for name, value in edit.get_operations().items()]
        lines += [f"\nmodel.rename({edit.previous_names!r})"] * bool(edit.previous_names)
        lines.append(f"\nmodel = model.edit({', '.join(filter(None, [*keywords, '' if index else data_keywords]))})")
    return "".join(lines)
