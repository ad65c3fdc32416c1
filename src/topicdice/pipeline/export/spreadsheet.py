"""Build the sheets of the workbook: the input rows with their main topics, and the topics."""

from typing import Any

import numpy as np

from topicdice.core.topics import Topics
from topicdice.corpus.batch import Results
from topicdice.io.readers.table import deduplicate_names
from topicdice.io.writers.workbook import Percentages, Sheet, check_size


def build_sheets(
    input_columns: dict[str, list[Any]], results: Results, topics: Topics, proportions: np.ndarray
) -> dict[str, Sheet]:
    """`proportions` has each topic's mean over the documents.

    Topics with the same name are summed; a row shows the index of its largest topic within the largest sum.
    """
    topic_groups, nonempty_mask = topics.group_by_name(), results.main_topic_mask
    group_proportions = topic_groups.sum_by_group(results.doc_topic)
    main_topics = topic_groups.find_main_topics(results.doc_topic)

    def mask_empty_rows(values: list[Any]) -> list[Any]:
        return [
            value if is_nonempty else None for value, is_nonempty in zip(values, nonempty_mask.tolist(), strict=True)
        ]

    topic_columns = {
        "topic": mask_empty_rows(main_topics.tolist()),
        "topic_name": mask_empty_rows([topics.names[topic] for topic in main_topics]),
        "topic_share": Percentages(mask_empty_rows(group_proportions.max(axis=1).tolist())),
    }
    if results.perplexity is not None:
        topic_columns["perplexity"] = results.perplexity.round(1).tolist()
    input_columns = input_columns or {"id": results.ids}
    check_size(len(main_topics), len(input_columns) + len(topic_columns))
    names = deduplicate_names([*input_columns, *topic_columns])
    sheets: dict[str, Sheet] = {
        "Documents": dict(zip(names, [*input_columns.values(), *topic_columns.values()], strict=True))
    }

    document_counts = np.bincount(main_topics[nonempty_mask], minlength=len(topics.names))
    sheets["Topics"] = {
        "topic": range(len(document_counts)),
        "name": topics.names,
        "share": Percentages(proportions.tolist()),
        "documents": document_counts.tolist(),
        "words": [" ".join(words) for words in topics.get_top_words(20)],
    } | ({"flags": ["; ".join(flags) for flags in topics.flags]} if topics.flags else {})
    if topic_groups.has_merged_topics:
        sheets["Names"] = {
            "name": topic_groups.names,
            "topics": topic_groups.labels,
            "share": Percentages(topic_groups.sum_by_group(proportions).tolist()),
            "documents": topic_groups.sum_by_group(document_counts).tolist(),
        }
    return sheets
