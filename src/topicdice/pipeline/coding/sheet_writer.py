"""Write codes as CSV or as a workbook, in review order."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from topicdice.core.errors import InputError, Parameter
from topicdice.core.formatting import format_count
from topicdice.io.readers.table import deduplicate_names, format_cell
from topicdice.io.writers import outputs, workbook
from topicdice.io.writers.csv_files import escape_cell, open_csv, write_rows
from topicdice.io.writers.result_table import is_workbook
from topicdice.pipeline.coding import columns
from topicdice.pipeline.coding.keys import RowKey, hash_column, hash_id, hash_text
from topicdice.pipeline.coding.result import MENTION_COLUMNS, Coding
from topicdice.pipeline.coding.sheet_reader import UnreadableSheetError, read_sheet
from topicdice.tasks.coding.codes import UNCLEAR

MENTIONS_SUFFIX = "-mentions.csv"


def write_coding(coding: Coding, model_digest: str, path: Path, *, overwrite: bool, inputs: Sequence[Path]) -> None:
    """Write the codes to `path`, and the mention counts to its second sheet or to a sidecar CSV file."""
    order, documents = coding.review_order, coding.documents
    rows = order.tolist()
    input_names = columns.name_input_columns(list(documents.cells), coding.names)
    leading_columns = [
        (order + 1).tolist(),
        *([cells[row] for row in rows] for cells in documents.cells.values()),
        _format_evidence(coding, rows),
    ]
    marks = np.column_stack([coding.reviewed, coding.matrix, coding.unclear])[order].astype(np.uint8)
    trailing_columns = [
        coding.uncertainty[order].astype(float).round(3).tolist(),
        _format_keys(coding, model_digest, rows),
    ]
    mark_names = [columns.REVIEWED, *map(columns.name_code_column, coding.names), UNCLEAR]
    names = deduplicate_names(
        [columns.ROW, *input_names, columns.EVIDENCE, *mark_names, columns.UNCERTAINTY, columns.KEY]
    )
    mentions, sidecar_suffixes = coding.list_mentions(), [] if is_workbook(path) else [MENTIONS_SUFFIX]

    with outputs.write_files(path, sidecar_suffixes, overwrite=overwrite, inputs=inputs) as staged_paths:
        if path.exists() and path.stat().st_size:
            _check_corrections_kept(coding, path, input_names)
        if is_workbook(path):
            workbook.check_size(max(len(rows), len(mentions)), len(names))
            code_sheet = dict(zip(names, [*leading_columns, *marks.T.tolist(), *trailing_columns], strict=True))
            mention_sheet: dict[str, Any] = dict(zip(MENTION_COLUMNS, zip(*mentions, strict=True), strict=True))
            mention_sheet["share"] = workbook.Percentages(mention_sheet["share"])
            workbook.write_workbook(
                staged_paths[0], {columns.CODES_SHEET: code_sheet, columns.MENTIONS_SHEET: mention_sheet}
            )
        else:
            _write_csv(staged_paths[0], names, leading_columns, marks, trailing_columns)
            write_rows(staged_paths[1], MENTION_COLUMNS, mentions)


def _format_evidence(coding: Coding, rows: list[int]) -> list[str]:
    names, evidence = coding.names, coding.evidence
    return [" | ".join([f"{names[code]}: {quotation}" for code, quotation in evidence[row].items()]) for row in rows]


def _format_keys(coding: Coding, model_digest: str, rows: list[int]) -> list[str]:
    digests = [hash_column(columns.name_code_column(name)) for name in coding.names]
    first_topics = [members[0] if members else None for members in coding.codebook.topics]
    texts, ids, evidence, reviewed_count = (
        coding.documents.texts,
        coding.ids,
        coding.evidence,
        int(coding.reviewed.sum()),
    )
    row_topics = ({digests[code]: first_topics[code] for code in evidence[row]} for row in rows)
    return [
        RowKey(model_digest, hash_text(texts[row]), hash_id(ids[row]), row + 1, reviewed_count, topics).format_key()
        for row, topics in zip(rows, row_topics, strict=True)
    ]


def _write_csv(
    path: Path, names: list[str], leading_columns: list[list[Any]], marks: np.ndarray, trailing_columns: list[list[Any]]
) -> None:
    characters = np.full((len(marks), 2 * marks.shape[1] - 1), ord(","), np.uint8)  # far faster than a string per cell
    characters[:, ::2] = marks + ord("0")
    cell_columns = [
        *(
            (escape_cell(cell if isinstance(cell, str) else format_cell(cell)) for cell in cells)
            for cells in leading_columns
        ),
        (row.tobytes().decode() for row in characters),
        *(map(str, cells) for cells in trailing_columns),
    ]
    with open_csv(path, map(escape_cell, names)) as file:
        file.writelines(",".join(cells) + "\r\n" for cells in zip(*cell_columns, strict=True))


def _check_corrections_kept(coding: Coding, path: Path, input_columns: list[str]) -> None:
    """Refuse to replace a sheet that has reviewed rows which `coding` lacks, or edits which it contradicts."""
    try:
        sheet = read_sheet(path, list(map(columns.name_code_column, coding.names)), input_columns)
    except UnreadableSheetError:
        return
    kept_codes: dict[str, list[set[str]]] = {}
    for row in np.flatnonzero(coding.reviewed).tolist():
        digests = {hash_column(columns.name_code_column(coding.names[code])) for code in coding.evidence[row]}
        kept_codes.setdefault(hash_text(coding.documents.texts[row]), []).append(digests)
    lost_count = sum(
        row.key.text_digest not in kept_codes
        or (row.is_edited and set(map(hash_column, row.columns)) not in kept_codes[row.key.text_digest])
        for row in sheet.rows
    )
    if lost_count:
        raise InputError(
            t"{path} has {format_count(lost_count, 'reviewed row')} that replacing it would lose; pass it as "
            t"{Parameter('corrections')} and write to another path."
        )
