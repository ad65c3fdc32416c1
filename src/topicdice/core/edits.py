"""Edits of a model's topics, as plain data."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

type TopicParameters = dict[str, np.ndarray]  # one topic's row of each per-topic array, by the array's name


@dataclass(frozen=True)
class Edit:
    """Operations that are applied together. Every topic index refers to the model before the edit."""

    merge: list[list[int]] = field(default_factory=list)
    split: dict[int, int] = field(default_factory=dict)  # topic index: number of parts
    drop: list[int] = field(default_factory=list)
    remove_words: list[str] = field(default_factory=list)
    rename: dict[int, str] = field(default_factory=dict)
    previous_names: dict[int, str] = field(default_factory=dict)  # the user-assigned names before the edit
    top_words: dict[int, list[str]] = field(default_factory=dict)  # identify each topic that an operation names
    precedes_refresh: bool = False  # it was applied to a previous model, from which this one was refreshed

    def get_operations(self) -> dict[str, Any]:
        """Return the non-empty operations, as keywords of `TopicModel.edit`."""
        return {name: value for name in _OPERATION_KEYS if (value := getattr(self, name))}

    def to_json(self) -> dict[str, Any]:
        content = self.get_operations() | {name: getattr(self, name) for name in _CONTEXT_KEYS}
        return {
            name: {str(topic): item for topic, item in value.items()} if isinstance(value, dict) else value
            for name, value in content.items()
            if value
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        """Raise ValueError, TypeError or AttributeError if `content` is not the output of `to_json`."""
        if unknown_keys := content.keys() - {*_OPERATION_KEYS, *_CONTEXT_KEYS}:
            raise ValueError(f"unknown keys: {sorted(unknown_keys)}")
        return cls(
            merge=[list(map(int, topics)) for topics in content.get("merge", [])],
            split={int(topic): int(count) for topic, count in content.get("split", {}).items()},
            drop=list(map(int, content.get("drop", []))),
            remove_words=list(map(str, content.get("remove_words", []))),
            rename={int(topic): str(name) for topic, name in content.get("rename", {}).items()},
            previous_names={int(topic): str(name) for topic, name in content.get("previous_names", {}).items()},
            top_words={int(topic): list(map(str, words)) for topic, words in content.get("top_words", {}).items()},
            precedes_refresh=bool(content.get("precedes_refresh")),
        )


_OPERATION_KEYS = "merge", "split", "drop", "remove_words", "rename"
_CONTEXT_KEYS = "previous_names", "top_words", "precedes_refresh"


@dataclass(frozen=True)
class TopicRecord:
    """Everything that follows a topic through an edit."""

    parameters: TopicParameters
    user_name: str | None
    generated_name: str | None  # None until it is generated from the top words
    stability: float | None
    parts: tuple[TopicRecord, ...] = ()  # the topics that were merged into it, which a split restores
