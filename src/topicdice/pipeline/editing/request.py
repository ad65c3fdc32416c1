"""Validate the operations that a user requests, and resolve them against a model."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from numbers import Integral
from typing import Any

from topicdice.core.edits import Edit
from topicdice.core.errors import InputError, Parameter
from topicdice.core.formatting import format_list
from topicdice.core.topics import MAX_NAME_LENGTH
from topicdice.models.editing import check_editable
from topicdice.models.validation import MAX_TOPICS
from topicdice.pipeline.state import FittedState
from topicdice.text.vectorizer import Vectorizer

DEFAULT_PART_COUNT, MAX_PART_COUNT = 2, 50
IDENTIFYING_WORD_COUNT = 3


def resolve_edit(
    state: FittedState,
    *,
    merge: Any = (),
    split: Any = (),
    drop: Any = (),
    remove_words: Any = (),
    rename: Any = (),
) -> Edit:
    """Return the edit of `state` for the keywords of `TopicModel.edit`, or raise InputError."""
    merge, drop, remove_words = map(_convert_to_list, (merge, drop, remove_words))
    if merge and not any(map(_is_collection, merge)):  # one group, given without the outer list
        merge = [merge]
    split_pairs = list(split.items()) if isinstance(split, Mapping) else _convert_to_list(split)
    split_pairs = [item if isinstance(item, tuple) and len(item) == 2 else (item, None) for item in split_pairs]
    name_pairs = list(rename.items()) if isinstance(rename, Mapping) else _convert_to_list(rename)
    if merge or split_pairs or drop or remove_words:
        check_editable(state.estimator)
    elif not name_pairs:
        raise InputError(
            t"No edit was requested; pass {Parameter('merge')}, {Parameter('split')}, {Parameter('drop')}, "
            t"{Parameter('remove_words')} or {Parameter('rename')}."
        )
    groups = [list(group) for group in sorted({_check_group(state, group) for group in merge})]
    part_counts: dict[int, int] = {}
    for topic, requested_count in split_pairs:
        if (
            part_counts.setdefault(
                _check_topic(state, topic), count := _check_part_count(state, topic, requested_count)
            )
            != count
        ):
            raise InputError(f"Topic {topic} cannot be split into both {part_counts[topic]} and {count}; choose one.")
    dropped_topics = sorted({_check_topic(state, topic) for topic in drop})
    operations = _check_conflicts(groups, part_counts, dropped_topics)
    _check_result_size(state, groups, part_counts, dropped_topics)
    names = _check_names(state, name_pairs, groups, dropped_topics)
    topics, top_words = state.topics, state.topics.get_top_words(IDENTIFYING_WORD_COUNT)
    return Edit(
        groups,
        dict(sorted(part_counts.items())),
        dropped_topics,
        _resolve_words(state.vectorizer, remove_words),
        names,
        previous_names={topic: topics.names[topic] for topic in topics.renamed_indices},
        top_words={topic: top_words[topic] for topic in sorted({*operations, *names})},
    )


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _convert_to_list(value: Any) -> list[Any]:
    return [] if value is None else list(value) if _is_collection(value) else [value]


def _check_topic(state: FittedState, topic: Any) -> int:
    if not isinstance(topic, Integral) or isinstance(topic, bool) or not 0 <= int(topic) < state.topic_count:
        label = int(topic) if isinstance(topic, Integral) and not isinstance(topic, bool) else topic
        raise InputError(f"There is no topic {label!r:.60}; give a number from 0 to {state.topic_count - 1}.")
    return int(topic)


def _check_content_topic(state: FittedState, topic: Any, operation: str) -> int:
    if (index := _check_topic(state, topic)) == getattr(state.estimator, "background_topic_", None):
        raise InputError(
            f"Topic {index} is the background topic of the off-topic documents, and cannot be {operation}; "
            "rename or drop it, or drop the topics whose documents belong in it."
        )
    return index


def _check_group(state: FittedState, group: Any) -> tuple[int, ...]:
    topics = sorted({_check_content_topic(state, topic, "merged") for topic in _convert_to_list(group)})
    if len(topics) < 2:
        raise InputError(f"A merge needs at least two different topics, but got {topics}; list the others too.")
    return tuple(topics)


def _check_part_count(state: FittedState, topic: Any, part_count: Any) -> int:
    parts = state.merged_parts.get(_check_content_topic(state, topic, "split"), ())
    if part_count is None:
        return len(parts) or DEFAULT_PART_COUNT
    if not isinstance(part_count, Integral) or not 2 <= int(part_count) <= max(MAX_PART_COUNT, len(parts)):
        raise InputError(f"Topic {topic} can be split into 2 to {MAX_PART_COUNT} topics, not {part_count!r:.60}.")
    return int(part_count)


def _check_conflicts(groups: list[list[int]], part_counts: dict[int, int], dropped_topics: list[int]) -> dict[int, str]:
    """Return the description of the one operation on each topic."""
    requests = [
        *(
            (topic, f"merged with {', '.join(str(other) for other in group if other != topic)}")
            for group in groups
            for topic in group
        ),
        *((topic, "split") for topic in part_counts),
        *((topic, "dropped") for topic in dropped_topics),
    ]
    operations: dict[int, str] = {}
    for topic, operation in requests:
        if operations.setdefault(topic, operation) != operation:
            remedy = "list all those topics in one merge" if operation.startswith("merged") else "choose one"
            raise InputError(f"Topic {topic} cannot be both {operations[topic]} and {operation} in one edit; {remedy}.")
    return operations


def _check_result_size(
    state: FittedState, groups: list[list[int]], part_counts: dict[int, int], dropped_topics: list[int]
) -> None:
    background_topic = getattr(state.estimator, "background_topic_", None)
    if not set(range(state.topic_count)) - {*dropped_topics, background_topic}:
        remainder = "no topic" if background_topic in (None, *dropped_topics) else "only the background topic"
        raise InputError(f"Dropping the last topic would leave {remainder}; keep at least one.")
    removed_count = len(dropped_topics) + sum(len(group) - 1 for group in groups)
    if state.topic_count - removed_count + sum(count - 1 for count in part_counts.values()) > MAX_TOPICS:
        raise InputError(f"A model has at most {MAX_TOPICS:,} topics; split fewer topics.")


def _check_names(
    state: FittedState, name_pairs: list[Any], groups: list[list[int]], dropped_topics: list[int]
) -> dict[int, str]:
    group_by_topic = {topic: group for group in groups for topic in group}
    names: dict[int, str] = {}
    for pair in name_pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(t"{Parameter('rename')} must map topic numbers to names, but contains {pair!r:.60}.")
        topic, name = _check_topic(state, pair[0]), pair[1]
        if not isinstance(name, str) or len(name) > MAX_NAME_LENGTH:
            raise InputError(f"The name of topic {topic} must be a string of at most {MAX_NAME_LENGTH} characters.")
        if topic in dropped_topics:
            raise InputError(f"Topic {topic} cannot be both dropped and renamed in one edit; choose one.")
        name = " ".join(name.split())
        for member in group_by_topic.get(topic, [topic]):
            if names.get(member, name) != name:
                subject = f"Topic {topic}" if member == topic else f"The merge of topics {member} and {topic}"
                raise InputError(f"{subject} cannot be named both {names[member]!r} and {name!r}; choose one.")
        names[topic] = name
    return dict(sorted(names.items()))


def _resolve_words(vectorizer: Vectorizer, words: list[Any]) -> list[str]:
    resolved_words = list(dict.fromkeys(_resolve_word(vectorizer, word) for word in words))
    if len(resolved_words) == len(vectorizer.vocabulary_):
        raise InputError("Removing every word would leave no vocabulary; keep at least one.")
    return resolved_words


def _resolve_word(vectorizer: Vectorizer, word: Any) -> str:
    """Return the vocabulary entry of any form or letter case of a word or phrase."""
    if not isinstance(word, str):
        raise InputError(t"{Parameter('remove_words')} takes words as strings, not {word!r:.60}.")
    lexicon, tokenizer = vectorizer.lexicon_, vectorizer.tokenizer_
    forms = [word, "_".join(word.split()), "_".join(word.lower().split())]
    if tokenizer:
        forms.append(tokenizer.canonicalize_form(tokenizer.normalize_entry(word)))
    for form in forms:
        if (entry := lexicon.merges.get(form, form)) in vectorizer.vocabulary_:
            return entry
    if not vectorizer.stop_words_.isdisjoint(forms):
        raise InputError(f"The word {word!r:.60} is already left out of the model; omit it.")
    if len(items := word.replace("，", ",").split(",")) > 1:
        raise InputError(
            f"The word {word!r:.60} is not in the model's vocabulary; give {format_list(items)} one by one."
        )
    matches = get_close_matches(forms[2][:60], lexicon.words, 3, 0.75)
    remedy = f"the closest words are {format_list(matches)}" if matches else "spell it as the topics' word lists do"
    raise InputError(f"The word {word!r:.60} is not in the model's vocabulary; {remedy}.")
