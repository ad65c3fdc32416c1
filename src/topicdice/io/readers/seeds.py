"""Read the seed words of each topic from a file."""

import csv
import re

from topicdice.core.errors import InputError
from topicdice.core.types import StrPath
from topicdice.io.readers.context import ReadContext
from topicdice.io.readers.formats import DELIMITED, WORKBOOK, get_format
from topicdice.io.readers.streams import get_suffix, read_lines, resolve_existing_path
from topicdice.io.readers.table import normalize_name
from topicdice.io.readers.workbook import read_workbook

_NAME_SEPARATOR = re.compile(r"[:：=]|\t|\s[-–—]\s")
_WORD_SEPARATOR = re.compile("[,，、;；|\t\n]")
_OPEN_CELL = re.compile(r'[,;\t]"[^"]*\Z')
_SPACE = re.compile(r"\s")
_NAME_HEADER = re.compile(r"(?:topic|theme|category|label|name|主[题題]|名[称稱]|[类類][别別])+")
_WORDS_HEADER = re.compile(r"(?:(?:seed|key|word|term)s?|[种種]子|[关關][键鍵]|[词詞][语語]?|字)+\d*")
_FORMAT_HINT = "write a topic on each line, as in 'sport: goal, team, match'"


def read_seed_words(path: StrPath) -> dict[str, list[str]]:
    """Read a topic name and its words from each line. Lines with the same name are merged."""
    lines = _read_logical_lines(path)
    if (
        len(lines) > 1 and not _has_separator(lines[0][1]) and all(_has_separator(text) for _, text in lines[1:])
    ):  # a title
        del lines[0]
    rows = [(number, _parse_line(text)) for number, text in lines]
    header = [normalize_name(entry) for entry in rows[0][1]] if rows else []
    if any(map(_NAME_HEADER.fullmatch, header)) and any(map(_WORDS_HEADER.fullmatch, header)):
        rows = [(number, _parse_table_row(header, text)) for number, text in lines[1:]]
    elif len(rows) > 1 and all(map(str.istitle, rows[0][1])) and all(row[0].islower() for _, row in rows[1:]):
        raise InputError(f"{path} seems to have a topic in each column; {_FORMAT_HINT}.")
    seeds: dict[str, list[str]] = {}
    for number, (name, *words) in rows:
        if not words or not name:
            raise InputError(f"Line {number} of {path} lacks a name or words; {_FORMAT_HINT}.")
        seeds.setdefault(
            next((topic_name for topic_name in seeds if topic_name.casefold() == name.casefold()), name), []
        ).extend(words)
    if not seeds:
        raise InputError(f"{path} has no seed words; {_FORMAT_HINT}.")
    return seeds


def _read_logical_lines(path: StrPath) -> list[tuple[int, str]]:
    """Return the numbered lines, without blank lines and comments. A continuation joins the preceding line."""
    file = resolve_existing_path(path)
    if get_format(file) is WORKBOOK:
        texts = ["\t".join(row) for row in read_workbook(file, ReadContext(header=False)).rows]
    else:
        texts = list(read_lines(file, None))
        if get_suffix(file) in DELIMITED.suffixes:  # a quoted cell may have a word on each line
            for index in range(len(texts) - 1):
                if texts[index].count('"') % 2 and _OPEN_CELL.search(texts[index]):
                    texts[index : index + 2] = "", f"{texts[index].rstrip()}|{texts[index + 1]}"
            if texts and texts[-1].count('"') % 2 and _OPEN_CELL.search(texts[-1]):
                raise InputError(f"A quote in {path} is never closed; close it where its words end.")
    lines: list[tuple[int, str]] = []
    for number, raw_line in enumerate(texts, 1):
        text = raw_line.strip()
        if not _WORD_SEPARATOR.sub("", text) or text.startswith(("#", "sep=")):
            continue
        previous_line = lines[-1][1] if lines else ""
        if (
            _NAME_SEPARATOR.search(previous_line)
            and not _NAME_SEPARATOR.search(text)
            and (raw_line[0].isspace() or previous_line[-1] in ",，、:：")
        ):
            lines[-1] = (
                lines[-1][0],
                previous_line + (", " if _WORD_SEPARATOR.search(previous_line + text) else " ") + text,
            )
        else:
            lines.append((number, text))
    return lines


def _has_separator(line: str) -> bool:
    return bool(_NAME_SEPARATOR.search(line) or _WORD_SEPARATOR.search(line.rstrip(",;")))


def _parse_table_row(header: list[str], line: str) -> list[str]:
    """Return a row's name and words from the columns that `header` identifies. Other columns are ignored."""
    if _NAME_HEADER.fullmatch(header[0]) and all(map(_WORDS_HEADER.fullmatch, header[1:])):
        return _parse_line(line)
    separator = max("\t;,", key=re.sub('"[^"]*"', "", line).count)
    cells = list(zip(header, next(csv.reader([line], delimiter=separator)), strict=False))
    name = next((cell for key, cell in cells if _NAME_HEADER.fullmatch(key)), "")
    return [name.strip(), *(word for key, cell in cells if _WORDS_HEADER.fullmatch(key) for word in _split_words(cell))]


def _parse_line(line: str) -> list[str]:
    line = line.replace('"', "").strip(",;\t")
    separator = next((pattern for pattern in (_NAME_SEPARATOR, _WORD_SEPARATOR) if pattern.search(line)), _SPACE)
    name, words_text = [*separator.split(line, 1), ""][:2]
    return [name.strip(), *_split_words(words_text)]


def _split_words(text: str) -> list[str]:
    """Split `text` at list separators or, if it has none, at whitespace."""
    words = _WORD_SEPARATOR.split(text) if _WORD_SEPARATOR.search(text) else text.split()
    return [" ".join(word.split()) for word in words if word.strip()]
