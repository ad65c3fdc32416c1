"""Extract the text of HTML pages, and read HTML tables that are exported under the suffix .xls."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from topicdice.core.errors import ErrorCode, InputError
from topicdice.io.readers.context import ReadContext
from topicdice.io.readers.header import build_grid_table
from topicdice.io.readers.streams import MAX_DOCUMENT_LENGTH, read_lines, read_text
from topicdice.io.readers.table import Table

_INVISIBLE = "head, script, style, template, noscript, svg, iframe, select, rt, rp, [hidden]"
_NAVIGATION = "nav, aside, button, [role=navigation], [role=banner], [role=contentinfo]"
_SITE_MARGINS = ":is(header, footer):not(:is(main, article, section, blockquote) *)"
_BLOCK_TAGS = frozenset(
    "address article blockquote caption dd details div dl dt figcaption figure footer h1 h2 h3 h4 h5 h6 header hr li "  # noqa: SIM905
    "main ol p pre section summary table tr ul".split()
)
_SEPARATORS = {**dict.fromkeys(_BLOCK_TAGS, "\n\n"), "br": "\n", "td": " ", "th": " ", "img": " "}
_WHITESPACE = re.compile(r"[ \t\r\n\f]+")
_MAX_SPAN = 1000  # of colspan and rowspan


def read_html_document(path: Path, context: ReadContext) -> str:
    return convert_html_to_text(read_text(path, context.get_encoding(path)))


def convert_html_to_text(markup: str) -> str:
    """Return the visible text of a page without its navigation. Block elements become paragraphs."""
    tree = _parse_html(markup, f"{_INVISIBLE}, {_NAVIGATION}, {_SITE_MARGINS}")
    main_element = tree.css_first("main, [role=main]")
    return (main_element and _extract_text(main_element)) or _extract_text(tree.root)


def is_html(prefix: str) -> bool:
    return prefix.lstrip().startswith("<") and bool(re.search(r"(?i)<(?:html|table|meta|!doctype html)\b", prefix))


def read_html_table(path: Path, context: ReadContext) -> Table:
    """Read the table that has the most text."""
    markup = "".join(read_lines(path, context.get_encoding(path), 10 * MAX_DOCUMENT_LENGTH))
    tables = _parse_html(markup, _INVISIBLE).css("table:not(:has(table))")
    if not tables:
        raise InputError(
            f"{path} is an HTML page without a table; open it in a spreadsheet program and save it as .xlsx.",
            code=ErrorCode.UNREADABLE_FILE,
        )
    rows = _iterate_table_rows(max(tables, key=lambda table: len(table.text())))
    return build_grid_table(str(path), enumerate(rows, 1), context)


def _parse_html(markup: str, removed_selector: str) -> Any:
    from selectolax.lexbor import LexborHTMLParser

    tree = LexborHTMLParser(markup)
    for node in reversed(tree.css(removed_selector)):  # descendants first
        node.decompose()
    return tree


def _extract_text(root: Any) -> str:
    segments = []
    stack = [(root, False)]
    while stack:
        node, is_preformatted = stack.pop()
        if isinstance(node, str):
            segments.append(node)
        elif node.is_text_node:
            segments.append(node.text_content if is_preformatted else _WHITESPACE.sub(" ", node.text_content))
        elif node.is_element_node:
            separator = _SEPARATORS.get(node.tag, "")
            segments.append(separator)
            children = [*node.iter(include_text=True), "" if node.tag == "br" else separator]
            stack += [(child, is_preformatted or node.tag == "pre") for child in reversed(children)]
    lines = (" ".join(line.split()) for line in "".join(segments).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


def _iterate_table_rows(table: Any) -> Iterator[list[str]]:
    """Yield the cells of each row. As in a worksheet, only the first position of a merged cell has its text."""
    merged_until: dict[int, int] = {}  # by column index, the first row index after a vertically merged cell
    for row_index, row in enumerate(table.css("tr")):
        cells: list[str] = []
        for cell in (child for child in row.iter() if child.tag in ("td", "th")):
            while merged_until.get(len(cells), 0) > row_index:
                cells.append("")
            for offset in range(_get_span(cell, "colspan")):
                merged_until[len(cells)] = row_index + _get_span(cell, "rowspan")
                cells.append("" if offset else _extract_text(cell))
        yield cells + [""] * (len(merged_until) - len(cells))


def _get_span(cell: Any, attribute: str) -> int:
    value = cell.attributes.get(attribute) or ""
    return min(max(int(value[:9]), 1), _MAX_SPAN) if value.isdecimal() else 1
