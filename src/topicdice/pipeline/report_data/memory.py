"""The memory use of a report, which a fit's memory budget includes."""

from typing import Any

from topicdice.report.accumulator import MAX_GROUP_SAMPLE_CELLS, MAX_GROUP_SAMPLE_DOCUMENTS, MAX_SCORE_SAMPLE_CELLS
from topicdice.report.document_sample import MAX_LISTED_DOCUMENTS

_RESAMPLING_BYTES = 50e6
_LISTED_DOCUMENT_BYTES, _LISTED_CELL_BYTES, _MAX_LISTED_CELLS = 1000, 12, 100  # the cells estimate the text length


def estimate_report_bytes(counts: Any, topic_count: int, column_count: int) -> float:
    """Estimate the topic pairs, the listed documents, and the samples for scores and for groups."""
    proportion_count = counts.shape[0] * topic_count
    scored_fraction = min(1, MAX_SCORE_SAMPLE_CELLS / (counts.nnz + proportion_count / 4))
    scored_bytes = scored_fraction * (40 * counts.nnz + 36 * proportion_count)
    grouped_bytes = _RESAMPLING_BYTES + 20 * min(
        proportion_count, MAX_GROUP_SAMPLE_DOCUMENTS * topic_count, MAX_GROUP_SAMPLE_CELLS
    )
    mean_cell_count = min(_MAX_LISTED_CELLS, counts.nnz / max(counts.shape[0], 1))
    document_bytes = _LISTED_DOCUMENT_BYTES + _LISTED_CELL_BYTES * mean_cell_count
    listed_bytes = min(counts.shape[0], MAX_LISTED_DOCUMENTS) * document_bytes
    return 32 * topic_count**2 + scored_bytes + listed_bytes + (grouped_bytes if column_count else 0)
