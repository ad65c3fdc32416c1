"""Build the template context of the one-page summary: the main codes, and the significant differences and changes."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from topicdice.report.page import truncate_text

MAX_CODES, MAX_DIFFERENCES, MAX_CHANGES = 6, 4, 4  # so that the summary prints on one page
MAX_NAME_LENGTH = 60


def build_summary(mentions: dict[str, Any], topics: list[dict[str, Any]]) -> dict[str, Any]:
    codes = [
        code | {"name": truncate_text(code["name"], MAX_NAME_LENGTH), "rate": code["count"] / mentions["documents"]}
        for code in mentions["codes"]
    ]
    ranked_codes = sorted((code for code in codes if code["count"]), key=lambda code: -code["count"])
    columns = [column | {"index": index} for index, column in enumerate(mentions["columns"])]
    group_columns = [column for column in columns if not column["is_time"]]
    time_columns = [column for column in columns if column["is_time"]]
    differences = [entry for column in group_columns for entry in _iterate_differences(column, codes, mentions)]
    changes = [entry for column in time_columns for entry in _iterate_changes(column, codes)]
    return {
        "codes": [code | {"quotation": _get_quotation(code, topics)} for code in ranked_codes[:MAX_CODES]],
        "other_count": len(ranked_codes[MAX_CODES:]),
        "group_columns": group_columns,
        "time_columns": time_columns,
        "differences": _select_findings(differences, MAX_DIFFERENCES),
        "difference_count": len(differences),
        "changes": _select_findings(changes, MAX_CHANGES),
        "change_count": len(changes),
        "date_range": next((_get_date_range(column) for column in time_columns), None),
    }


def _get_date_range(column: dict[str, Any]) -> list[str]:
    labels = list(filter(None, column["labels"]))
    return [labels[0].split(" – ")[0], labels[-1].split(" – ")[-1]]


def _get_quotation(code: dict[str, Any], topics: list[dict[str, Any]]) -> dict[str, Any] | None:
    """Return the quotation of the code's largest topic that has one."""
    for k in sorted(code["topics"], key=lambda k: -topics[k]["share"]):
        if quotation := topics[k]["quotation"]:
            return quotation | {"topic": k}
    return None


def _iterate_differences(
    column: dict[str, Any], codes: list[dict[str, Any]], mentions: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    """Yield the significant differences of `column`. A lower rate is omitted if another group's is higher."""
    higher_codes = {index for row in column["directions"] for index, direction in enumerate(row) if direction > 0}
    for group, (label, size) in enumerate(zip(column["labels"], column["sizes"], strict=True)):
        for index, direction in enumerate(column["directions"][group]):
            if label is None or not direction or (direction < 0 and index in higher_codes):
                continue
            count, other_size = column["counts"][group][index], mentions["documents"] - size
            rate, other_rate = count / size, (codes[index]["count"] - count) / other_size
            yield {
                "column": column,
                "group": group,
                "label": label,
                "code": codes[index],
                "rate": rate,
                "other_rate": other_rate,
                "excess": abs(rate - other_rate) * size * other_size / mentions["documents"],  # in documents
            }


def _iterate_changes(column: dict[str, Any], codes: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yield the codes that rose or fell from start to end, and then those that peaked in one period."""
    change = column["change"]
    if not change:
        return
    for index, code in enumerate(codes):
        before, after = change["rates"][0][index], change["rates"][1][index]
        entry = {"column": column, "code": code}
        if change["directions"][index]:
            yield entry | {"group": None, "rate": after, "other_rate": before, "excess": 1 + abs(after - before)}
        elif (group := column["peaks"][index]) >= 0:
            count, size = column["counts"][group][index], column["sizes"][group]
            rate, other_rate = count / size, (code["count"] - count) / (sum(column["sizes"]) - size)
            yield entry | {"group": group, "rate": rate, "other_rate": other_rate, "excess": rate - other_rate}


def _select_findings(findings: list[dict[str, Any]], limit: int) -> list[dict[str, Any]]:
    """Return the largest findings, preferring those about a group or a code that no larger one is about."""
    repeats, ranked = Counter[Any](), []
    for finding in sorted(findings, key=lambda finding: -finding["excess"]):
        keys = [(finding["column"]["index"], finding["group"]) if "label" in finding else None, finding["code"]["name"]]
        ranked.append((max(repeats[key] for key in keys), finding))
        repeats.update(filter(None, keys))
    return [finding for _, finding in sorted(ranked, key=lambda pair: pair[0])[:limit]]
