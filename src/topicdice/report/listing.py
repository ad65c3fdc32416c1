"""Encode the document lists of a page within the bytes that its other content leaves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from topicdice.report.document_sample import ListedDocument, find_size_limit
from topicdice.report.excerpts import format_prefix
from topicdice.report.metadata import MetadataFormatter
from topicdice.report.page import Page, encode_json, format_label

MIN_TEXT_BYTES = 120  # documents are omitted rather than truncated below this
MIN_MIXTURE_PROPORTION = 0.1  # of a topic other than the main one
_PLACEHOLDER = '<script id="listing" type="application/json">'  # user text cannot contain it, since < is escaped
_ELLIPSIS_BYTES = 5


@dataclass
class Listing:
    """The unmasked input of `insert_listing`. `codes` and `group_indices` have a row for each input document."""

    documents: Sequence[ListedDocument]
    codes: sp.csr_array
    group_indices: np.ndarray  # by document and column; -1 for a group that the page omits
    metadata: MetadataFormatter
    has_text: bool
    max_text_bytes: int  # of each document


def insert_listing(page: Page, listing: Listing, max_page_bytes: int) -> Page:
    """Add a record [text, row, id, mixture, codes, groups, cells] for as many documents as fit `max_page_bytes`."""
    budget, documents = max_page_bytes - len(page.encode()), listing.documents
    rows = [document.row for document in documents]
    codes, groups = listing.codes[np.array(rows, np.intp)], listing.group_indices[rows].tolist()
    code_indices, offsets = codes.indices.tolist(), codes.indptr.tolist()
    records: list[bytes] = []
    text_sizes, min_bytes = [], 0
    for index, document in enumerate(documents):
        record_codes = code_indices[offsets[index] : offsets[index + 1]]
        cells = listing.metadata.format_row(document.cells)
        record = encode_json([*_build_fields(document), record_codes, groups[index], cells])
        text_size = len(document.prefix.encode(errors="replace")) * listing.has_text + _ELLIPSIS_BYTES
        min_bytes += len(record) + 4 + min(text_size, MIN_TEXT_BYTES)
        if min_bytes > budget:
            break
        records.append(record)
        text_sizes.append(text_size)
    text_budget = budget - sum(map(len, records)) - 4 * len(records)
    size_limit = find_size_limit(np.array(text_sizes), text_budget)
    text_bytes = int(np.clip(size_limit, MIN_TEXT_BYTES, listing.max_text_bytes + _ELLIPSIS_BYTES)) - _ELLIPSIS_BYTES
    items = []
    for document, record in zip(documents, records, strict=False):
        text = format_prefix(document.prefix, text_bytes) if listing.has_text else ""
        item = b"[" + encode_json(text) + b"," + record[1:]
        if (budget := budget - len(item) - 1) < 0:  # escapes and masks can exceed the estimate
            break
        items.append(item)
    return Page(page.replace(_PLACEHOLDER, f"{_PLACEHOLDER}[{b','.join(items).decode()}]", 1))


def _build_fields(document: ListedDocument) -> tuple[int, str | int, list[int]]:
    """Return the row, the id (0 if it is the row number) and the mixture as (topic, per mille) pairs."""
    mixture: list[int] = []
    for topic, share in zip(document.topics, document.shares, strict=True):
        if share >= MIN_MIXTURE_PROPORTION or not mixture:
            mixture += topic, round(1000 * share)
    return document.row, 0 if document.id == str(document.row + 1) else format_label(document.id, 120), mixture
