"""The sentences of the methods paragraph that list a model's edits."""

from typing import Any

from topicdice.report.page import format_label, format_message


def format_edits(
    edits: list[list[dict[str, Any]]], earlier_count: int, topic_count: int, strings: dict[str, Any]
) -> list[str]:
    """`edits` has the operations of each edit, of which the first `earlier_count` preceded a refresh."""
    sentences = []
    for index, operations in enumerate(edits):
        clauses = [
            format_message(strings, operation["key"], n=operation["n"], items=_format_items(operation, strings))
            for operation in operations
        ]
        key = "first" if index == earlier_count else "next" if index else "earlier"
        sentences.append(strings[key].format(clauses=strings["semicolon"].join(clauses)))
    return [*sentences, format_message(strings, "result", n=topic_count)] if edits[earlier_count:] else sentences


def _format_items(operation: dict[str, Any], strings: dict[str, Any]) -> str:
    items = [strings["word"].format(word=format_label(word)) for word in operation.get("words", ())] or [
        strings["topic"].format(number=number, words=strings["comma"].join(map(format_label, words)))
        for number, words in operation["topics"]
    ]
    return strings["and"].join(filter(None, [strings["comma"].join(items[:-1]), items[-1]]))
