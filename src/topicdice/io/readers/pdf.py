"""Extract the text layer of PDF files."""

import re
import threading
from contextlib import closing
from pathlib import Path

from topicdice.core.errors import ErrorCode, InputError
from topicdice.io.readers.context import ReadContext
from topicdice.io.readers.streams import MAX_DOCUMENT_LENGTH, build_too_long_error, build_unreadable_error, read_bytes

_PDFIUM_LOCK = threading.Lock()  # PDFium is not thread-safe
_LINE_END_HYPHEN = re.compile("[\x02\ufffe]\n?")  # PDFium's marker, which replaces the hyphen and the line break


def read_pdf_document(path: Path, context: ReadContext) -> str:
    """Return the text of all pages, separated by blank lines."""
    import pypdfium2

    data = read_bytes(path)
    pages, length = [], 0
    try:
        with _PDFIUM_LOCK, closing(pypdfium2.PdfDocument(data)) as document:
            for page in document:
                with closing(page), closing(page.get_textpage()) as text_page:
                    pages.append(text_page.get_text_range().replace("\r\n", "\n").strip())
                if (length := length + len(pages[-1])) > MAX_DOCUMENT_LENGTH:
                    raise build_too_long_error(str(path))
    except pypdfium2.PdfiumError:
        raise build_unreadable_error(path, "a PDF file", "save it again without a password") from None
    if not length:
        raise InputError(
            f"{path} has no text layer, as in a scanned PDF; run text recognition (OCR) on it first.",
            code=ErrorCode.UNREADABLE_FILE,
        )
    if 2 * (empty_count := pages.count("")) >= len(pages):
        context.warning_messages.append(f"{path}: {empty_count} of its {len(pages)} pages have no text layer.")
    return _LINE_END_HYPHEN.sub("-\n", "\n\n".join(filter(None, pages)))
