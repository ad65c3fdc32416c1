"""The mapping from the topic numbers before an edit to those after it."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from topicdice.core.edits import Edit
from topicdice.core.formatting import format_count
from topicdice.io.writers.csv_files import write_rows


class TopicChange(NamedTuple):
    """One row of changes.csv. A split topic has a row for each of its parts."""

    old_topic: int
    new_topic: int | None  # None if it was dropped
    status: str  # kept, renamed, merged, split or dropped
    old_name: str
    new_name: str | None
    old_share: float
    new_share: float | None


@dataclass
class EditChanges:
    """The effect of an edit on each topic."""

    topics: list[TopicChange]
    removed_words: list[str]
    wordless_count: int  # documents with text, but without a word that the edited model counts

    def write(self, path: Path) -> None:
        write_rows(path, TopicChange._fields, self.topics)

    def __str__(self) -> str:
        changes = [change for change in self.topics if change.status != "kept"]
        lines = [
            f"{change.status:>8} {change.old_topic:>4} [{change.old_name}]"
            + ("" if change.new_topic is None else f" -> {change.new_topic} [{change.new_name}]")
            for change in changes
        ]
        if self.removed_words:
            lines.append(f"Removed {format_count(len(self.removed_words), 'word')}: {' '.join(self.removed_words)}")
        moves = [
            f"{change.old_topic} -> {change.new_topic}"
            for change in self.topics
            if change.status == "kept" and change.old_topic != change.new_topic
        ]
        if moves:
            lines.append(f"Renumbered {format_count(len(moves), 'other topic')}: {', '.join(moves)}")
        if self.wordless_count and (self.removed_words or any(change.status == "dropped" for change in changes)):
            lines.append(f"No counted word is left in {format_count(self.wordless_count, 'document')}.")
        return "\n".join(lines)


def map_topics(edit: Edit, topic_count: int) -> list[list[int]]:
    """Return the new indices of each old topic: none if it is dropped, and one for each part if it is split."""
    targets = {topic: group[0] for group in edit.merge for topic in group}
    retained_topics = [
        topic for topic in range(topic_count) if targets.get(topic, topic) == topic and topic not in edit.drop
    ]
    new_indices = {topic: index for index, topic in enumerate(retained_topics)}
    mapping = [[] if topic in edit.drop else [new_indices[targets.get(topic, topic)]] for topic in range(topic_count)]
    next_index = len(retained_topics)
    for topic, part_count in edit.split.items():
        mapping[topic] += range(next_index, next_index + part_count - 1)
        next_index += part_count - 1
    return mapping


def get_status(edit: Edit, topic: int) -> str:
    if any(topic in group for group in edit.merge):
        return "merged"
    statuses = {"split": edit.split, "dropped": edit.drop, "renamed": edit.rename}
    return next((status for status, topics in statuses.items() if topic in topics), "kept")
