"""Build each topic's typical documents, with the topic of each word, and its quotation for the summary."""

from typing import Any

import numpy as np

from topicdice.pipeline.state import FittedState
from topicdice.report.accumulator import MAX_DISPLAYED_TOPICS, ExampleDocument, ReportAccumulator
from topicdice.report.excerpts import encode_excerpt, format_word_list, select_excerpt
from topicdice.report.listing import Listing
from topicdice.report.page import format_label
from topicdice.report.rankings import DEFAULT_WEIGHT_INDEX
from topicdice.report.readability import find_quotation, select_distinct_texts
from topicdice.text.locate import locate_words

MIN_EXAMPLE_LIMIT = 400  # above this many examples, the page has them for at most half of the documents
MIN_DISPLAYED_PROPORTION = 0.01  # of a document's mixture; smaller proportions are summed into "rest"
KEYWORD_COUNT = 12  # the top words that select an excerpt and a quotation
MAX_QUOTED_EXAMPLES = 8  # of each topic, searched for a quotation


def build_examples(
    state: FittedState, accumulator: ReportAccumulator, ranks: np.ndarray, word_indices: np.ndarray, listing: Listing
) -> tuple[list[list[dict[str, Any]]], list[dict[str, Any] | None]]:
    """Return the example records and the quotation of each topic.

    Each word of an excerpt gets its most probable topic in the document, or -1 if that topic is not displayed.
    """
    max_examples = max(2, max(MIN_EXAMPLE_LIMIT, accumulator.documents // 2) // len(ranks))
    entries = [accumulator.examples.get_records(k)[:max_examples] for k in range(len(ranks))]
    if not listing.has_text:
        records = [[_build_example_record(*entry, listing) for entry in topic_entries] for topic_entries in entries]
        return records, [None] * len(ranks)
    components, lexicon = state.topics.components, state.vectorizer.lexicon_
    keyword_columns, texts = ranks[:, DEFAULT_WEIGHT_INDEX, :KEYWORD_COUNT], []
    for k, topic_entries in enumerate(entries):
        keywords = [lexicon.words[column] for column in keyword_columns[k]]
        excerpts = [select_excerpt(example.segments, keywords) for example, _ in topic_entries]
        indices = select_distinct_texts(excerpts)
        entries[k] = [topic_entries[index] for index in indices]
        texts += [excerpts[index] for index in indices]
    located_excerpts = iter(zip(texts, locate_words(texts, state.vectorizer.tokenizer_, lexicon), strict=True))
    records, quotations = [[] for _ in entries], list[dict[str, Any] | None]()
    for k, topic_entries in enumerate(entries):
        highlight_mask, keyword_mask = np.zeros((2, len(word_indices)), bool)
        highlight_mask[ranks[k, DEFAULT_WEIGHT_INDEX:]] = keyword_mask[keyword_columns[k]] = True
        best_score, quotation = 0.0, None
        for index, (example, copies) in enumerate(topic_entries):
            record, (text, spans) = _build_example_record(example, copies, listing), next(located_excerpts)
            if example.frequent_columns:
                text, spans = format_word_list(example.frequent_columns, lexicon.words)
                record["listed"] = True
            elif index < MAX_QUOTED_EXAMPLES and example.topics[0] == k:
                score, sentence = find_quotation(text, spans[keyword_mask[spans[:, 2]]])
                if score > best_score:
                    best_score, quotation = score, {"text": sentence, "row": example.row}
            columns = spans[:, 2]
            slots = (components[example.topics[:, None], columns] * example.shares[:, None]).argmax(axis=0)
            slots[slots >= len(record["mixture"])] = -1
            record |= encode_excerpt(text, spans, slots, highlight_mask[columns], word_indices[columns]) if text else {}
            records[k].append(record)
        quotations.append(quotation)
    return records, quotations


def _build_example_record(example: ExampleDocument, copies: int, listing: Listing) -> dict[str, Any]:
    topic_proportions = zip(example.topics[:MAX_DISPLAYED_TOPICS].tolist(), example.shares.tolist(), strict=False)
    mixture = [
        (topic, round(proportion, 5))
        for topic, proportion in topic_proportions
        if proportion >= min(MIN_DISPLAYED_PROPORTION, example.share)
    ]
    remainder = round(1 - sum(proportion for _, proportion in mixture), 4)
    return {
        "id": format_label(example.id, 120),
        "copies": copies,
        "row": example.row,
        "share": round(example.share, 5),
        "tokens": example.tokens,
        "mixture": mixture,
        "rest": remainder if remainder >= 0.0005 else 0,
        "codes": listing.codes.indices[slice(*listing.codes.indptr[example.row : example.row + 2])].tolist(),
        "groups": listing.group_indices[example.row].tolist(),
        "cells": listing.metadata.format_row(example.cells),
    }
