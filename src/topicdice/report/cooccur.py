"""The HTML report for the components of a co-occurrence table."""

import re
from typing import Any

import numpy as np

from topicdice.core.components import Components, select_notable_items
from topicdice.report.masking import mask_labels
from topicdice.report.page import Page, render_page

_VISIBLE_ITEM_COUNT = 10  # items per column outside the collapsed list
_PERIOD = re.compile(r"(?:1[5-9]|20)\d\d(?:-\d\d){0,2}")  # a year, month or day that sorts in time order
_PERIOD_COUNT_RANGE = range(3, 401)  # the numbers of periods for which a chart is drawn
_HAN = re.compile(r"[\u4e00-\u9fff]")


def render_components_page(components: Components, memberships: list[np.ndarray], item_count: int) -> Page:
    """`memberships` holds P(component | item) for each column. The page is in Chinese if most named top items are."""
    records = sorted(components.build_records(item_count), key=lambda record: -record["share"])
    for column in components.columns:
        displayed_items = list(dict.fromkeys(item for record in records for item in record["items"][column]))
        labels = dict(zip(displayed_items, mask_labels(displayed_items), strict=True))
        for record in records:
            record["items"][column] = {labels[item]: value for item, value in record["items"][column].items()}
    periods = {
        column: (items, proportions)
        for column, items, proportions in zip(components.columns, components.items, memberships, strict=True)
        if len(items) in _PERIOD_COUNT_RANGE and all(map(_PERIOD.fullmatch, items))
    }
    for record in records:
        record["charts"] = {
            name: _build_chart(items, item_memberships[:, record["component"]])
            for name, (items, item_memberships) in periods.items()
        }
    top_items = [item for record in records for items in record["items"].values() for item in items]
    text_labels = [name for name in (*components.columns, *top_items) if not any(map(str.isdigit, name))]
    return render_page(
        "cooccur",
        "zh" if 2 * sum(bool(_HAN.search(name)) for name in text_labels) > len(text_labels) else "en",
        title=" × ".join(components.columns),
        sizes=list(zip(components.columns, map(len, components.items), strict=True)),
        total=float(components.counts[0].sum()),
        components=records,
        visible_count=_VISIBLE_ITEM_COUNT,
        select_notable=select_notable_items,
    )


def _build_chart(periods: list[str], proportions: np.ndarray) -> dict[str, Any]:
    """Return a bar chart of `proportions` by period, as one SVG path in a view box of height 100."""
    steps = "".join(f"V{100 - 100 * proportion / max(proportions.max(), 1e-300):.1f}h1" for proportion in proportions)
    return {"path": f"M0 100{steps}V100Z", "periods": periods, "peak": float(proportions.max())}
