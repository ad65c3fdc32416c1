"""Clean document text for display, and select readable, distinct examples and quotations."""

import html
import re
from collections.abc import Sequence

import numpy as np

from topicdice.report.masking import MASK
from topicdice.text.rules import HAN

MIN_LETTER_FRACTION = 0.7  # of the non-space characters; tables and encoded attachments are below it
SHINGLE_LENGTH, MAX_SHINGLE_OVERLAP = 6, 0.6  # a shingle is a sequence of words or Chinese characters
QUOTATION_BYTE_RANGE = range(25, 181)

_ENTITY = re.compile(r"&(?:amp;)*(#?[A-Za-z0-9]{2,10};|nbsp)|&amp;")
_LAYOUT_TAG = re.compile(r"<(?i:br ?/?|/?p|(?:a|div|font|img|p|span) [^<>=]*+=[^<>]*+|/(?:a|div|font|span))>")
_REPLY_PREFIX = re.compile(r"\n(?:[ \t|]{0,3}>)+")
_ATTRIBUTION = re.compile(r"\n(?=[^\n@]*+@)[^\n]{0,200}+(?:(?<=writes:)|(?<=wrote:))")  # of a quoted message
_HORIZONTAL_RULE = re.compile(r"[-=_*~#^][-=_*~#^]{3,}")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1b\x7f-\x9f]")
_TOKEN = re.compile(rf"[{HAN}]|[^\W_{HAN}]+")
_SENTENCE = re.compile(r"\S.*?(?:[.!?]+[\"”’)]?(?= |$)|[。！？]+[”」]?|$)")


def decode_markup(text: str) -> str:
    """Decode HTML entities and remove layout tags. Other angle brackets, as in List<String>, are content."""
    if "&" in text:
        text = _ENTITY.sub(lambda match: html.unescape(f"&{match[1] or 'amp;'}"), text)
    return _LAYOUT_TAG.sub(" ", text) if "<" in text else text


def flatten_text(text: str) -> str:
    """Return `text` on one line, without reply markup and horizontal rules. Each end keeps at most one space."""
    text = _ATTRIBUTION.sub(" ", text) if "@" in text else text
    text = _HORIZONTAL_RULE.sub(" ", _REPLY_PREFIX.sub(" ", text) if ">" in text else text)
    text = " ".join(f"|{text}|".split())
    return (text if text.isprintable() else " ".join(_CONTROL.sub(" ", text).split()))[1:-1]


def is_readable(text: str) -> bool:
    return sum(map(str.isalpha, text)) >= MIN_LETTER_FRACTION * (len(text) - text.count(" "))


def select_distinct_texts(texts: Sequence[str]) -> list[int]:
    """Return the indices of `texts` without near-duplicates of earlier ones, with the unreadable texts last."""
    indices, seen_shingles = [], list[set[tuple[str, ...]]]()
    for index, text in enumerate(texts):
        tokens = _TOKEN.findall(text.lower())
        shingles = set(zip(*(tokens[start:] for start in range(min(SHINGLE_LENGTH, len(tokens)))), strict=False))
        if all(len(shingles & other) <= MAX_SHINGLE_OVERLAP * len(shingles) for other in seen_shingles):
            indices.append(index)
            seen_shingles.append(shingles)
    return sorted(indices, key=lambda index: not is_readable(texts[index]))


def find_quotation(text: str, keyword_spans: np.ndarray) -> tuple[float, str]:
    """Return the score and text of the sentence with the most distinct keywords. A span is (start, end, column)."""
    candidates, keywords = [(0.0, "")], keyword_spans.tolist()
    for match in _SENTENCE.finditer(text):
        sentence, (start, end) = match[0], match.span()
        if not (keyword_count := len({column for offset, _, column in keywords if start <= offset < end})):
            continue
        byte_count = len(sentence.encode(errors="replace"))
        is_complete = "…" not in sentence and MASK not in sentence and not sentence[0].islower()
        score = min(keyword_count, 4) + 2 * is_complete + 5 * (byte_count in QUOTATION_BYTE_RANGE)
        max_length = len(sentence) * QUOTATION_BYTE_RANGE[-1] // byte_count
        quotation = sentence if len(sentence) <= max_length else sentence[:max_length].rsplit(" ", 1)[0] + " …"
        candidates.append((score + 10 * is_readable(sentence), quotation))
    return max(candidates, key=lambda candidate: candidate[0])
