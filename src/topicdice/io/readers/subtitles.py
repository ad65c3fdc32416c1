"""Read subtitles and transcripts (WebVTT, SubRip and SBV) as utterances with a speaker and a time."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from topicdice.core.formatting import format_count
from topicdice.io.readers.context import ReadContext
from topicdice.io.readers.patterns import compile_lazily
from topicdice.io.readers.streams import build_unreadable_error, get_suffix, read_text
from topicdice.io.readers.table import Table

MAX_UTTERANCE_SECONDS = 30  # cues are joined up to this duration
_MAX_OVERLAP_WORDS = 100
_VOICE_START = compile_lazily(r"(?=<v[ .\t])")
_VOICE_TAG = compile_lazily(r"<v(?:\.[^\s>]*)?\s+([^>]*)>")
_CUE_TAG = compile_lazily(r"<[^<>]*>")
_SPEAKER_LABEL = compile_lazily(
    r"(?:\[(?P<bracketed>[^\[\]]{1,50})\] ?[:：]|(?P<bare>[^\W\d_][^:：!?。，]{0,49})(?::\s|：))\s*"
)
_NON_SPEECH = compile_lazily(r"\[[^\[\]]{1,40}\](?! ?[:：])|^\([^()]{1,40}\)$|[♪♫]+|^ *(?:>>+|[-–] )", re.MULTILINE)
_SENTENCE_END = compile_lazily(r"[.!?…。！？؟।][\"'”’)」]*\Z")


@dataclass
class _Cue:
    start_seconds: int
    speaker: str
    text: str


def is_subtitles(prefix: str) -> bool:
    return bool(re.match(r"\s*(?:WEBVTT\s|\d+ *\n\d+:\d\d:\d\d[,.]\d+ *-->)", prefix))


def read_subtitles(path: Path, context: ReadContext) -> Table:
    """Read one row per utterance: a cue, or the consecutive cues of one sentence."""
    import webvtt

    content = read_text(path, context.get_encoding(path)).lstrip()
    format_name = "vtt" if content.startswith("WEBVTT") else "sbv" if get_suffix(path) == ".sbv" else "srt"
    try:
        captions = webvtt.WebVTT.from_string(content, format=format_name)
    except webvtt.errors.WebVTTError:
        raise build_unreadable_error(path, "a subtitle file", "export it again") from None
    if issues := [issue for issue in captions.parse_issues if "without text" not in issue.message]:
        context.warning_messages.append(
            f"{path}: skipped {format_count(len(issues), 'invalid block')}, first on line {issues[0].line}."
        )
    cues = [cue for caption in captions.captions for cue in _split_voices(caption) if cue.text]
    if not any(cue.speaker for cue in cues):
        _extract_speaker_labels(cues)
    is_rolling = _remove_rolling_overlaps(cues)
    rows = (
        [cue.speaker, _format_time(cue.start_seconds), cue.start_seconds // 60, cue.text]
        for cue in _join_cues([cue for cue in cues if cue.text], is_rolling)
    )
    return Table(str(path), ["speaker", "time", "minute", "text"], rows)


def _split_voices(caption: Any) -> Iterator[_Cue]:
    hours, minutes, seconds, _ = caption.start_time.to_tuple()
    for span in _VOICE_START.split(caption.raw_text):
        speaker = " ".join(html.unescape(match[1]).split()) if (match := _VOICE_TAG.match(span)) else ""
        text = _NON_SPEECH.sub("", html.unescape(_CUE_TAG.sub("", span)))
        yield _Cue(3600 * hours + 60 * minutes + seconds, speaker, " ".join(text.split()))


def _extract_speaker_labels(cues: list[_Cue]) -> None:
    """Move labels such as "Name: " to `speaker`, if the file uses them. A label applies until the next one."""
    matches = [_SPEAKER_LABEL.match(cue.text) for cue in cues]
    labels = [(match["bracketed"] or match["bare"]).strip() if match else "" for match in matches]
    label_counts = Counter(label for label in labels if label and len(label.split()) <= 5)
    if label_counts.total() < 0.8 * len(cues):  # otherwise every cue is labeled, as in Zoom's transcripts
        speakers = {label for label, count in label_counts.items() if count > 2 or label.isupper()}
    else:
        speakers = set(label_counts)
    speaker = ""
    for cue, match, label in zip(cues, matches, labels, strict=True):
        if match and label in speakers:
            speaker, cue.text = label, cue.text[match.end() :]
        cue.speaker = speaker


def _remove_rolling_overlaps(cues: list[_Cue]) -> bool:
    """Return whether the captions roll, so that a cue starts with the end of the previous one, and delete repeats."""
    word_lists = [cue.text.split() for cue in cues]
    overlaps = [_count_overlap(previous, words) for previous, words in pairwise([[], *word_lists])]
    continued_count = sum(
        overlap < len(words) and len("".join(words[:overlap])) > 5
        for overlap, words in zip(overlaps, word_lists, strict=True)
    )
    if continued_count < len(cues) / 4:
        return False
    for cue, overlap, words in zip(cues, overlaps, word_lists, strict=True):
        cue.text = " ".join(words[overlap:])
    return True


def _count_overlap(previous: list[str], words: list[str]) -> int:
    max_count = min(len(previous), len(words), _MAX_OVERLAP_WORDS)
    return next((count for count in range(max_count, 0, -1) if previous[-count:] == words[:count]), 0)


def _join_cues(cues: list[_Cue], is_rolling: bool) -> list[_Cue]:
    """Append each cue to an unfinished sentence of the same speaker. Cues without any punctuation stay separate."""
    has_sentences = 5 * sum(bool(_SENTENCE_END.search(cue.text)) for cue in cues) >= len(cues)
    utterances = cues[:1]
    for previous, cue in pairwise(cues):
        utterance = utterances[-1]
        if (
            (is_rolling or has_sentences)
            and cue.speaker == utterance.speaker
            and 0 <= cue.start_seconds - utterance.start_seconds < MAX_UTTERANCE_SECONDS
            and not _SENTENCE_END.search(previous.text[-10:])
        ):
            utterance.text += " " + cue.text
        else:
            utterances.append(cue)
    return utterances


def _format_time(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
