"""The registry of file formats for documents.

To add a format, write a module with its read function and add an entry to FORMATS. Every command imports these
modules, so each one imports its third-party library inside its functions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from topicdice.core.errors import InputError
from topicdice.io.readers import delimited, html_pages, json_files, mail, parquet, pdf, subtitles, word, workbook
from topicdice.io.readers.context import ReadContext
from topicdice.io.readers.exports import bibliographies, social, whatsapp
from topicdice.io.readers.streams import get_suffix, read_prefix, read_text
from topicdice.io.readers.table import Table


@dataclass(frozen=True, eq=False)
class FormatReader:
    """How to recognize and read one file format. It has `read_table`, `read_document` or both."""

    suffixes: tuple[str, ...]  # lowercase, without .gz
    read_table: Callable[[Path, ReadContext], Table] | None = None
    # Reads a file as one document: always in a directory, and elsewhere if there is no `read_table`.
    read_document: Callable[[Path, ReadContext], str] | None = None
    matches_prefix: Callable[[str], bool] | None = None  # restricts the entry to the files that start accordingly
    is_collection: bool = False  # in a directory, its rows are read together with the document files
    is_splittable: bool = False  # workers can read byte ranges that end at a line break outside quotes
    read_row_range: Callable[[Path, int, int], Table] | None = None  # (path, index, count); splits a binary format
    is_compressed: bool = False  # its size on disk underestimates the size of its rows
    has_sheets: bool = False
    memory_factor: int = 0  # bytes of memory per byte of a file that is loaded at once; 0 if it is streamed

    @property
    def has_documents(self) -> bool:
        """Whether its files are read in a directory of documents, as opposed to a directory of tables."""
        return self.is_collection or self.read_document is not None

    def read_file(self, path: Path, context: ReadContext) -> Table:
        """Read `path` as a table, which has one row if the format has only `read_document`."""
        if self.read_table:
            return self.read_table(path, context)
        if self.read_document:
            row = [str(path), self.read_document(path, context)]
            return Table(str(path), ["id", "text"], iter([row]), is_plain=True)
        if remedy := _CONVERSIONS.get(get_suffix(path)):
            raise InputError(f"The format of {path} is not supported; save it as {remedy}.")
        raise InputError(
            f"Cannot determine the format of {path}; use a .csv, .tsv, .xlsx, .parquet, .json, .jsonl or .txt file, "
            "or a directory or .zip archive of .txt, .md, .html, .docx, .pdf, .vtt, .srt and .eml files."
        )


def _read_text_document(path: Path, context: ReadContext) -> str:
    return read_text(path, context.get_encoding(path))


def _is_tab_separated(prefix: str) -> bool:
    return "\t" in prefix and "\0" not in prefix and not prefix.lstrip().startswith("<")


_TEXT_SUFFIXES = (".txt", ".text")
_BIBLIOGRAPHY_SUFFIXES = (".ris", ".nbib", ".ciw", ".isi", ".enw")
_CONVERSIONS = {".doc": ".docx", ".rtf": ".docx", ".odt": ".docx", ".msg": ".eml", ".pst": ".mbox"}

# The first match applies, so an entry with `matches_prefix` precedes the general entry for its suffixes.
FORMATS = (
    WHATSAPP := FormatReader(
        _TEXT_SUFFIXES,
        whatsapp.read_whatsapp,
        matches_prefix=whatsapp.is_whatsapp,
        is_collection=True,
        memory_factor=15,
    ),
    FormatReader(
        (*_TEXT_SUFFIXES, ".net"),
        bibliographies.read_bibliography,
        matches_prefix=bibliographies.is_bibliography,
        is_collection=True,
    ),
    FormatReader((".bib",), bibliographies.read_bibtex, is_collection=True),
    FormatReader(_BIBLIOGRAPHY_SUFFIXES, bibliographies.read_bibliography, is_collection=True),
    FormatReader(
        (*_TEXT_SUFFIXES, ".tsv"),
        bibliographies.read_web_of_science_table,
        matches_prefix=bibliographies.is_web_of_science_table,
        is_collection=True,
    ),
    FormatReader(
        (".xml",), bibliographies.read_pubmed_xml, matches_prefix=bibliographies.is_pubmed_xml, is_collection=True
    ),
    FormatReader(_TEXT_SUFFIXES, subtitles.read_subtitles, matches_prefix=subtitles.is_subtitles, is_collection=True),
    FormatReader((".vtt", ".srt", ".sbv"), subtitles.read_subtitles, is_collection=True),
    FormatReader(("",), mail.read_mail, matches_prefix=mail.is_mailbox, is_collection=True),
    FormatReader((".eml", ".mbox", ".mbx"), mail.read_mail, is_collection=True),
    DELIMITED := FormatReader((".csv", ".tsv", ".tab", ".psv"), delimited.read_delimited, is_splittable=True),
    PLAIN_TEXT := FormatReader(_TEXT_SUFFIXES, delimited.read_plain_text, _read_text_document, is_splittable=True),
    MARKDOWN := FormatReader((".md", ".markdown"), read_document=_read_text_document),
    HTML := FormatReader((".html", ".htm", ".xhtml"), read_document=html_pages.read_html_document),
    FormatReader((".docx",), read_document=word.read_word_document),
    FormatReader((".pdf",), read_document=pdf.read_pdf_document),
    JSON := FormatReader((".json",), json_files.read_json, memory_factor=8),
    FormatReader((".js",), json_files.read_json, matches_prefix=social.is_twitter_script, memory_factor=8),
    JSON_LINES := FormatReader((".jsonl", ".ndjson"), json_files.read_json_lines, is_splittable=True),
    # Web applications export HTML tables and tab-separated text under the suffix of a workbook.
    FormatReader((".xls",), html_pages.read_html_table, matches_prefix=html_pages.is_html, memory_factor=20),
    FormatReader((".xls",), delimited.read_delimited, matches_prefix=_is_tab_separated),
    WORKBOOK := FormatReader(
        (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), workbook.read_workbook, has_sheets=True, memory_factor=40
    ),
    PARQUET := FormatReader(
        (".parquet", ".pq"), parquet.read_parquet, read_row_range=parquet.read_row_range, is_compressed=True
    ),
)
UNKNOWN_FORMAT = FormatReader(())
_GENERAL_FORMATS = {suffix: entry for entry in FORMATS if not entry.matches_prefix for suffix in entry.suffixes}
TABLE_SUFFIXES = frozenset(suffix for suffix, entry in _GENERAL_FORMATS.items() if entry.read_table)


def get_format(path: Path) -> FormatReader:
    """Return the first entry of FORMATS that matches the file at `path`, or UNKNOWN_FORMAT."""
    suffix, prefix = get_suffix(path), None
    for entry in FORMATS:
        if suffix in entry.suffixes:
            if entry.matches_prefix is None:
                return entry
            if entry.matches_prefix(prefix := read_prefix(path) if prefix is None else prefix):
                return entry
    return UNKNOWN_FORMAT


def get_general_format(path: Path) -> FormatReader:
    """Return the entry for the suffix of `path`. Unlike `get_format`, this opens the file only if there is none."""
    return _GENERAL_FORMATS.get(get_suffix(path)) or get_format(path)
