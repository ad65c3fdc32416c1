"""Flag the topics of a fit, and warn if the corpus is too small for the topic count."""

from typing import Any

from topicdice.core.errors import Message, Parameter
from topicdice.core.flag_names import BACKGROUND
from topicdice.core.formatting import format_count
from topicdice.core.topics import Topics
from topicdice.metrics.diagnostics import flag_topics, suggest_topic_count
from topicdice.models.capabilities import get_capabilities
from topicdice.pipeline.changes import Changes
from topicdice.report.accumulator import ReportAccumulator


def flag_fitted_topics(
    topics: Topics,
    accumulator: ReportAccumulator,
    estimator: Any,
    previous_topics: Topics | None,
    changes: Changes | None,
) -> list[list[str]]:
    """Evaluate the topics on the accumulator's sample. After a refresh, unchanged topics keep their previous flags.

    A refresh may have so few documents that the words of a coherent topic show no association in them.
    """
    flags = flag_topics(
        topics.specific_components, *accumulator.get_scored_sample(), get_capabilities(estimator).n_jobs
    )
    if previous_topics and changes:
        for change in changes.topics:
            if change.status in ("kept", "faded"):
                flags[change.topic] = list(previous_topics.flags[change.topic]) if previous_topics.flags else []
    if (background_topic := get_capabilities(estimator).background_topic) is not None:
        flags[background_topic] = [BACKGROUND]
    return flags


def describe_excess_topics(topics: Topics, document_count: int) -> list[str]:
    """Return a warning that suggests a topic count if `document_count` documents support fewer topics, or none."""
    flags = [topic_flags for topic_flags in topics.flags or [] if BACKGROUND not in topic_flags]
    topic_count = len(topics.names)
    suggestion = suggest_topic_count(flags, document_count)
    if topic_count > document_count:
        cause = f"There are more topics ({topic_count}) than distinct documents ({document_count}), so some are noise"
    elif suggestion and not topics.tree:
        cause = (
            f"{sum(map(bool, flags)):,} of {topic_count:,} topics are flagged: the corpus of "
            f"{format_count(document_count, 'distinct document')} is too small or too uniform for that many"
        )
    else:
        return []
    if topics.tree:
        return [f"{cause}; use a smaller tree."]
    return [Message(t"{cause}; try {Parameter('n_components')} {suggestion or min(2, document_count)}.")]
