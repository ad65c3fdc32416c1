"""Extract the text of Word documents."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from topicdice.io.readers.context import ReadContext
from topicdice.io.readers.streams import build_unreadable_error, check_decompressed_size, read_bytes

_WORD_NAMESPACE = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_TEXT, _PARAGRAPH = _WORD_NAMESPACE + "t", _WORD_NAMESPACE + "p"
_SEPARATORS = {"tab": " ", "ptab": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "txbxContent": "\n\n"}
# Formatting, tracked deletions, phonetic guides, and the second copy of each text box.
_SKIPPED_ELEMENTS = frozenset({"pPr", "rPr", "del", "moveFrom", "rt", "Fallback"})


def read_word_document(path: Path, context: ReadContext) -> str:
    """Return the paragraphs of the body, with tables and text boxes, and then the footnotes and endnotes."""
    import docx
    from docx.opc.exceptions import OpcError
    from docx.oxml import parse_xml

    stream = io.BytesIO(read_bytes(path))
    try:
        with zipfile.ZipFile(stream) as archive:
            check_decompressed_size(path, sum(entry.file_size for entry in archive.infolist()), path.stat().st_size)
        document = docx.Document(stream)
        roots = [document.element] + [
            parse_xml(relationship.target_part.blob)
            for relationship in document.part.rels.values()
            if relationship.reltype.endswith(("/footnotes", "/endnotes"))
        ]
    # python-docx raises KeyError for a missing part and ValueError for another content type; lxml, SyntaxError.
    except zipfile.BadZipFile, zlib.error, EOFError, OpcError, KeyError, ValueError, SyntaxError, RuntimeError:
        raise build_unreadable_error(path, "a Word document", "save it again as .docx") from None
    paragraphs = "".join(segment for root in roots for segment in _iterate_segments(root)).split("\n\n")
    return "\n\n".join(filter(None, map(str.strip, paragraphs)))


def _iterate_segments(element: Any) -> Iterator[str]:
    for child in element.iterchildren("*"):
        name = child.tag.rpartition("}")[2]
        if child.tag == _TEXT:
            yield child.text or ""
        elif name not in _SKIPPED_ELEMENTS:
            yield _SEPARATORS.get(name, "")
            yield from _iterate_segments(child)
            if child.tag == _PARAGRAPH:
                yield "\n\n"
