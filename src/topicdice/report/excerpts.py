"""Select the excerpt of a document that best matches a topic, and encode the topic of each of its words."""

import re
from base64 import b64encode
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from topicdice.report.masking import CONTEXT_LENGTH, find_safe_boundary, mask_text
from topicdice.report.page import format_label
from topicdice.report.readability import decode_markup, flatten_text
from topicdice.text.tokenizer import Tokenizer

EXCERPT_BYTES, SNIPPET_BYTES = 1000, 320  # encoded sizes, so that Chinese and English get similar word counts
MAX_SEGMENTS, MAX_MARKS, MAX_WORD_LENGTH = 8, 140, 20
PREFIX_LENGTH = EXCERPT_BYTES + 2 * CONTEXT_LENGTH
_WEB_PAGE = re.compile(r"<(?:!doctype html|html|body)\b", re.IGNORECASE)
_SENTENCE_END = re.compile(r"[.!?][\"”’)]? |[。！？]+[”」]?，?")
_SPLIT_ADDRESS = re.compile(r"\0(?=[@.+_-]\w)|(?<=@)\0")
_WORD_BOUNDARY = re.compile("[ ，、；]")


class Segment(NamedTuple):
    text: str
    is_start_truncated: bool  # the segment may start inside a word
    is_end_truncated: bool
    before: str  # the adjacent text of this or other passages: context for masking, never displayed
    after: str


def extract_segments(
    document: Any, tokenizer: Tokenizer | None, before: Sequence[str] = (), after: Sequence[str] = ()
) -> list[Segment]:
    """Return evenly spaced segments of a text or token list, each of excerpt size. A short text is one segment.

    If `document` is a passage, `before` and `after` are the adjacent passages.
    """
    text = _decode_document(document, tokenizer)
    width = _count_fitting_characters(text, EXCERPT_BYTES)
    segment_count = min(MAX_SEGMENTS, -(-len(text) // width)) if text else 0
    starts = (index * (len(text) - width) // max(segment_count - 1, 1) for index in range(segment_count))
    prefix, suffix = _join_passages([*before, text[:1]])[:-1], _join_passages([text[-1:], *after])[1:]
    return [
        Segment(
            text[start : start + width],
            start > 0,
            start + width < len(text),
            (prefix + text[max(start - CONTEXT_LENGTH, 0) : start])[-CONTEXT_LENGTH:],
            (text[start + width : start + width + CONTEXT_LENGTH] + suffix)[:CONTEXT_LENGTH],
        )
        for start in starts
    ]


def extract_prefix(document: Any, tokenizer: Tokenizer | None) -> str:
    """Return the first `PREFIX_LENGTH` characters of a text or token list, for `format_prefix`."""
    return _decode_document(document, tokenizer, 8 * PREFIX_LENGTH)[:PREFIX_LENGTH]


def format_prefix(prefix: str, byte_count: int) -> str:
    """Return about `byte_count` bytes of `prefix`, masked and on one line, with an ellipsis if it is truncated."""
    max_length = min(PREFIX_LENGTH, byte_count + 2 * CONTEXT_LENGTH)
    text, is_truncated = flatten_text(prefix[:max_length]).strip(), len(prefix) >= max_length
    end = _count_fitting_characters(text, byte_count)
    if not is_truncated and end >= len(text):
        return mask_text(text)
    if is_truncated:  # the end of `text` may be part of an identifier, so it serves only as context
        end = max(0, min(end, len(text) - CONTEXT_LENGTH))
    if boundary := find_safe_boundary(text, end - MAX_WORD_LENGTH, end):
        return mask_text(text[:boundary]).rstrip() + " …"
    end = text.rfind(" ", max(end - MAX_WORD_LENGTH, 0), end) + 1 or end
    return mask_text(text[:end], "", text[end : end + CONTEXT_LENGTH]).rstrip() + " …"


def _decode_document(document: Any, tokenizer: Tokenizer | None, max_length: int | None = None) -> str:
    """Return the displayable text of `document`. Token lists are displayed verbatim."""
    if not isinstance(document, str):
        return " ".join(map(str, document[:max_length])) if hasattr(document, "__len__") else str(document)
    if tokenizer and _WEB_PAGE.search(document, 0, 500):
        return " ".join(tokenizer.strip_markup(document).split())
    return decode_markup(document[:max_length])


def _join_passages(passages: list[str]) -> str:
    """Join with spaces, except next to punctuation at which a passage boundary may split an e-mail address."""
    return _SPLIT_ADDRESS.sub("", "\0".join(passages)).replace("\0", " ") if len(passages) > 1 else passages[0]


def select_excerpt(segments: list[Segment], words: list[str]) -> str:
    """Return the segment that best matches `words`, masked and on one line, with an ellipsis at each truncated end."""
    if not segments:
        return ""
    words = [word.replace("_", " ") for word in words]

    def score_segment(segment: Segment) -> float:
        return sum(count**0.5 for count in map(segment.text.lower().count, words))

    text, is_start_truncated, is_end_truncated, before, after = (
        max(segments, key=score_segment) if len(segments) > 1 else segments[0]
    )
    text = mask_text(*(flatten_text(substring) for substring in (text, before, after))).strip()
    start, end = (
        _find_start_boundary(text, 0, len(text) // 4) if is_start_truncated else 0,
        _count_fitting_characters(text, EXCERPT_BYTES),
    )
    if is_end_truncated := is_end_truncated or end < len(text):
        end = _find_end_boundary(text, end - end // 8, end)
    return (
        "… " * (is_start_truncated or bool(before)) + text[start:end].strip() + " …" * (is_end_truncated or bool(after))
    )


def format_word_list(columns: list[int], words: list[str]) -> tuple[str, np.ndarray]:
    """Return the words of `columns` as comma-separated text, and the (start, end, column) span of each."""
    text, spans = "", list[tuple[int, int, int]]()
    for column in columns:
        text += ", " * bool(spans) + (word := format_label(words[column], 60))
        spans.append((len(text) - len(word), len(text), column))
        if len(text.encode(errors="replace")) > EXCERPT_BYTES:
            break
    return text, np.array(spans)


def encode_excerpt(
    text: str, spans: np.ndarray, topics: np.ndarray, is_highlighted: np.ndarray, words: np.ndarray
) -> dict[str, Any]:
    """Encode an excerpt. For each span, `topics` indexes the document's mixture and `words` the page's vocabulary.

    A mark is five 16-bit integers: start, end, topic index, word index and highlight flag. Marks are Base64-encoded,
    which serializes faster than JSON numbers. The snippet is the range with the most highlighted words.
    """
    marks = np.array([spans[:, 0], spans[:, 1], topics, np.where(words < 2**15, words, -1), is_highlighted], "<i2")
    marks = marks.T[:MAX_MARKS]
    if len(spans) > MAX_MARKS:
        text = text[: spans[MAX_MARKS - 1, 1]] + " …"
    highlight_offsets = marks[marks[:, 4] > 0, 0]
    width, start = _count_fitting_characters(text, SNIPPET_BYTES), 0
    if len(text) > 1.25 * width and len(highlight_offsets):
        highlight_counts = np.searchsorted(highlight_offsets, highlight_offsets + 0.7 * width) - np.arange(
            len(highlight_offsets)
        )
        first = min(int(highlight_offsets[highlight_counts.argmax()]), len(text) - width * 3 // 4)
        start = _find_start_boundary(text, first - width // 4, first) if first > width // 3 else 0
    end = (
        len(text)
        if len(text) - start <= 1.25 * width
        else _find_end_boundary(text, start + width * 7 // 8, start + width)
    )
    return {"text": text, "marks": b64encode(marks.tobytes()).decode(), "snippet": [start, end]}


def _count_fitting_characters(text: str, byte_count: int) -> int:
    """Estimate how many characters of `text` fit into `byte_count` bytes of the page, where < is escaped as six."""
    head = text[:byte_count]
    encoded_size = len(head.encode(errors="replace")) + 5 * head.count("<")
    return len(head) * byte_count // max(encoded_size, byte_count)


def _find_start_boundary(text: str, start: int, end: int) -> int:
    """Return the first index in [start, end] at which a sentence begins, or else a word."""
    match = _SENTENCE_END.search(text, start, end) or _WORD_BOUNDARY.search(text, start, end)
    return match.end() if match else start


def _find_end_boundary(text: str, start: int, end: int) -> int:
    """Return the last index in [start, end] at which a sentence ends, or else a word."""
    matches = [*_SENTENCE_END.finditer(text, start, end)] or [*_WORD_BOUNDARY.finditer(text, start, end)]
    return matches[-1].end() if matches else end
