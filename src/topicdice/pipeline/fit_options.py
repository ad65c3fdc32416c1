"""The options of a fit that its model remembers for a refresh or an edit: `by`, and those of `TopicModel.write`."""

from collections.abc import Mapping, Sequence
from typing import Any

from topicdice.core.errors import InputError, Message, Parameter
from topicdice.corpus.grouping import Grouping, build_grouping
from topicdice.corpus.protocol import Corpus

_DEFAULTS = {"by": [], "weight": "documents", "excel": False, "excerpts": True, "report_language": None}
_TYPES = {"by": list, "weight": str, "excel": bool, "excerpts": bool, "report_language": str}


def select_fit_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that differ from their defaults."""
    return {
        name: _TYPES[name](options[name])
        for name, default in _DEFAULTS.items()
        if name in options and options[name] != default
    }


def build_remembered_groupings(
    corpus: Corpus, by: Sequence[str], warning_messages: list[str]
) -> tuple[list[str], list[Grouping]]:
    """Return the requests in `by` that apply to `corpus`, and their groupings. Each other one adds a warning."""
    columns, groupings = corpus.get_columns(by), {}
    for request in by:
        try:
            groupings[request] = build_grouping(request, columns)
        except InputError:
            warning_messages.append(
                Message(
                    t"The model was fitted with {Parameter('by')} {request!r:.60}, but this input has no such column "
                    t"or other values in it, so that comparison is left out."
                )
            )
    return list(groupings), list(groupings.values())
