"""Recognize tabular exports of Web of Science, Scopus, PubMed and CNKI, and give their columns common names."""

import re
from collections.abc import Sequence

from topicdice.io.readers.exports.layout import ExportLayout
from topicdice.io.readers.table import ColumnName, normalize_name

YEAR = re.compile(r"(?<!\d)(?:1[5-9]|20)\d\d")
NO_ABSTRACT = "[No abstract available]"

# By service: the columns that identify it, and the exported name of each common column.
_SERVICES = (
    (
        "Web of Science",
        ("PT", "TI", "SO"),
        {"id": "UT", "title": "TI", "abstract": "AB", "year": "PY", "source": "SO", "authors": "AU", "keywords": "DE"},
    ),
    (
        "Web of Science",
        ("Article Title", "Source Title"),
        {"id": "UT (Unique WOS ID)", "title": "Article Title", "year": "Publication Year", "source": "Source Title"},
    ),
    ("Scopus", ("Title", "Year", "Source title"), {"id": "EID", "source": "Source title", "database": "Source"}),
    (
        "PubMed",
        ("PMID", "Title", "Journal/Book"),
        {"id": "PMID", "year": "Publication Year", "source": "Journal/Book"},
    ),
    (
        "CNKI",
        ("Title-题名",),
        {
            "title": "Title-题名",
            "abstract": "Summary-摘要",
            "year": "Year-年",
            "source": "Source-文献来源",
            "authors": "Author-作者",
            "keywords": "Keyword-关键词",
            "date": "PubTime-发表时间",
        },
    ),
)


def match_bibliography(rows: Sequence[list[str]]) -> ExportLayout | None:
    """Match a header row. The exported names remain valid as aliases."""
    keys = set(map(normalize_name, rows[0]))
    for service_name, required_names, exported_names in _SERVICES:
        if keys.issuperset(map(normalize_name, required_names)):
            return _build_layout(service_name, rows, exported_names)
    return None


def _build_layout(service_name: str, rows: Sequence[list[str]], exported_names: dict[str, str]) -> ExportLayout:
    header = rows[0]
    common_names = {normalize_name(exported_name): name for name, exported_name in exported_names.items()}
    header_keys = list(map(normalize_name, header))
    keys = [common_names.get(key, key) for key in header_keys]
    names: list[str] = [
        ColumnName(common_names[key], [name]) if key in common_names and keys.count(common_names[key]) == 1 else name
        for name, key in zip(header, header_keys, strict=True)
    ]
    derives_year = "date" in keys and "year" not in keys
    text_index = keys.index("title")
    if "abstract" in keys and any(any(row[keys.index("abstract") :][:1]) for row in rows[1:]):
        text_index = keys.index("abstract")
    title_name, section_header = header[keys.index("title")], header

    def convert_row(cells: list[str]) -> list[str] | None:
        nonlocal section_header
        if title_name in cells:  # CNKI repeats the header, with other columns, for each type of publication
            section_header = cells
            return None
        if section_header != header:
            cells = [dict(zip(section_header, cells, strict=False)).get(name, "") for name in header]
        cells = ["" if cell == NO_ABSTRACT else cell for cell in cells]
        if derives_year and len(cells) >= len(header):
            match = YEAR.search(cells[keys.index("date")])
            cells.insert(len(header), match[0] if match else "")
        return cells

    return ExportLayout(
        service_name,
        names + ["year"] * derives_year,
        id_index=keys.index("id") if "id" in keys else None,
        text_indices=[text_index],
        convert_row=convert_row,
    )
