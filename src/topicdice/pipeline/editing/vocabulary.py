"""The vocabulary of an edited model."""

from copy import copy
from dataclasses import replace

import numpy as np

from topicdice.core.edits import Edit
from topicdice.inference.topic_editing import find_exclusive_columns
from topicdice.pipeline.state import FittedState
from topicdice.text.vectorizer import Vectorizer


def edit_vectorizer(state: FittedState, edit: Edit) -> Vectorizer:
    """Return a copy of the vectorizer in which the removed words, in all their forms, are stop words.

    The words that only the dropped topics used keep their columns, but are no longer counted. They are no evidence
    for any remaining topic, and a document that has no other word then has no main topic.
    """
    vectorizer, removed_words = state.vectorizer, set(edit.remove_words)
    if not (removed_words or edit.drop):
        return copy(vectorizer)
    lexicon, topics = vectorizer.lexicon_, state.topics
    ignored_words = set(lexicon.ignored_words)
    if edit.drop:
        columns = find_exclusive_columns(topics.components, topics.get_token_proportions(), edit.drop)
        ignored_words.update(lexicon.words[column] for column in columns)
    removed_forms = {form for form, word in lexicon.merges.items() if word in removed_words}
    lexicon = replace(
        lexicon,
        words=[word for word in lexicon.words if word not in removed_words],
        merges={form: word for form, word in lexicon.merges.items() if form not in removed_forms},
        stop_words=sorted({*lexicon.stop_words, *removed_words, *removed_forms}),
        ignored_words=sorted(ignored_words - removed_words),
    )
    return Vectorizer.from_json(vectorizer.to_json() | {"lexicon": lexicon.to_json()})


def find_retained_columns(vectorizer: Vectorizer, edit: Edit) -> np.ndarray | None:
    """Return the columns of `vectorizer` that remain after `edit`, or None if all do."""
    if not edit.remove_words:
        return None
    removed_columns = [vectorizer.vocabulary_[word] for word in edit.remove_words]
    return np.delete(np.arange(len(vectorizer.vocabulary_)), removed_columns)
