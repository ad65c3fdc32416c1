"""Parse a column as numbers, dates or labels in common locale-specific formats."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from datetime import date, timedelta
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

from topicdice.core.errors import InputError
from topicdice.io.readers.table import Numeral, fold_text, format_cell

DATE_ORDERS = ("dmy", "mdy", "ymd")
DECIMAL_MARKS = ("point", "comma")
_LANGUAGES = "en de fr es it pt nl sv da nb fi pl cs hu ro ru uk tr id"  # no Croatian: its October is Polish November
MIN_PARSED_FRACTION = 0.9  # at this fraction of numbers or dates, the remaining cells are errors rather than labels

MISSING_VALUE_MARKERS = frozenset({"NA", "N/A", "#N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "<NA>", "\\N"})
_SHEET_ERRORS = ("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!")
_MISSING = frozenset({"", "-", "nat", "?", "unknown", *_SHEET_ERRORS, *map(fold_text, MISSING_VALUE_MARKERS)})
_EXPONENT = r"(?:[eE][-+]?0?\d\d?)?"
_POINT_NUMBER = re.compile(r"[-+]?(?:[1-9]\d{0,2}(?:[, ']\d{3})+|[1-9]\d{0,14}|0|(?=\.\d))(?:\.\d+)?" + _EXPONENT)
_COMMA_NUMBER = re.compile(r"[-+]?(?:[1-9]\d{0,2}(?:[. ']\d{3})+|[1-9]\d{0,14}|0)(?:,\d+)?" + _EXPONENT)
_SURROGATE = re.compile("[\ud800-\udfff]")
_UNIT = re.compile(r"^[$€£¥] ?| ?[%€星元分]$")
_TIME = re.compile(
    r"(?:t|,? (?:at |um |à )?|(?<=[日号]))(?:[上下]午)? ?\d{1,2}"
    r"(?:[:h]\d\d(?::\d\d(?:[.,]\d+)?)?|[时点](?:\d\d?[分秒])*|(?= ?[ap]\.?m\b))"
    r"(?: ?[ap]\.?m\.?)?(?: ?(?:z|utc|gmt|[a-z]{1,2}[sd]t|cet))?(?: ?[+-]\d\d(?::?\d\d)?)?"
    r"| ?\(?(?:星期|周)[一二三四五六日天]\)?"
)
_DOTTED_MONTH = re.compile(r"(?:19|20)\d\d\.(?:0?[1-9]|1[0-2])")
_SHORT_CHINESE = re.compile(r"(\d\d)年(\d\d?)月(?:(\d\d?)[日号])?")
_SHORT_MONTH = re.compile(r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)-(\d\d)")  # Excel's month format
_WORD = re.compile(r"[^\W\d_]{3}")
_NAMED_YEAR_LAST = re.compile(r"\D*(?:(?P<day>\d\d?)\D+)?(?P<year>(?:1[5-9]|20)\d\d|(?(day)\d\d|(?!)))\D*")
_NAMED_YEAR_FIRST = re.compile(r"(?P<year>(?:1[5-9]|20)\d\d)\D+(?P<day>\d\d?)\D*")
_COMPACT_DATE = re.compile(r"((?:1[6-9]|20)\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_YEAR_FIRST = re.compile(r"(\d{4}) ?[-/.年] ?(\d\d?)(?: ?[-/.月] ?(?:(\d\d?)[日号.]?)?)?")
_THREE_NUMBERS = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)")
_MONTH_FIRST = re.compile(r"(\d\d?)[-/](\d{4})")


class Column(NamedTuple):
    """One value per row: a float, date or string, or None if it is missing."""

    kind: Literal["number", "date", "label"]
    values: list[Any]


def parse_column(
    name: str,
    cells: Sequence[Any],
    *,
    order: str | None = None,
    decimal_mark: str | None = None,
    as_labels: bool = False,
) -> Column:
    """Infer a column's type and parse it. `order` is one of DATE_ORDERS and `decimal_mark` one of DECIMAL_MARKS."""
    texts = [format_cell(cell) for cell in cells]
    keys_by_text = {text: fold_text(text) for text in set(texts)}
    keys = [keys_by_text[text] for text in texts]
    key_counts = Counter(key for key in keys if key not in _MISSING)
    if not any(keys):
        raise InputError(f"The column {name!r} is empty; choose another.")
    if key_counts and not as_labels:
        has_date_format = not decimal_mark and (
            all(map(_COMPACT_DATE.fullmatch, key_counts)) or _are_dotted_months(key_counts)
        )
        is_zero_padded = any(re.fullmatch(r"0\d+", key) for key in key_counts)  # zero-padded codes are labels
        numbers, ambiguous_text = (
            ({}, None)
            if has_date_format or is_zero_padded
            else parse_numbers(list(key_counts), decimal_mark or get_decimal_mark(texts))
        )
        if _check_coverage(name, numbers, key_counts, keys, texts, "a number"):
            if ambiguous_text:
                raise InputError(
                    f"The separator in {ambiguous_text} in the column {name!r} may be for decimals or for thousands; "
                    f"specify the decimal mark, as in {name}:point or {name}:comma."
                )
            return Column("number", [numbers.get(key) for key in keys])
        dates = _parse_dates(name, list(key_counts), order)
        if _check_coverage(name, dates, key_counts, keys, texts, "a date"):
            return Column("date", [dates.get(key) for key in keys])
    # The label is the most frequent form. Lone surrogates, which Python strings may contain, cannot be written.
    label_by_key = {
        keys_by_text[text].rstrip(".。"): _SURROGATE.sub("\ufffd", text)
        for text, _ in reversed(Counter(texts).most_common())
    }
    return Column("label", [label_by_key[key.rstrip(".。")] if key else None for key in keys])


def _are_dotted_months(keys: Collection[str]) -> bool:
    """Return whether values like 2021.3 are months, which requires a zero in a month or over three distinct months."""
    if not all(map(_DOTTED_MONTH.fullmatch, keys)):
        return False
    months = {key[5:] for key in keys}
    return len(months) > 3 or "0" in "".join(months)


def _check_coverage(
    name: str, parsed_values: dict[str, Any], key_counts: Counter, keys: list[str], texts: list[str], type_name: str
) -> bool:
    if sum(key_counts[key] for key in parsed_values) < MIN_PARSED_FRACTION * key_counts.total():
        return False
    if invalid_key := next((key for key in key_counts if key not in parsed_values), None):
        row_index = keys.index(invalid_key)
        raise InputError(
            f"{texts[row_index]!r:.60} in the column {name!r} of document {row_index + 1} is not {type_name} "
            f"like the others; correct it, or read the column as labels with {name}:text."
        )
    return True


def convert_numbers_to_dates(name: str, numbers: list[Any]) -> Column:
    """Convert numbers to dates: YYYYMM, Excel serial dates, or Unix time in seconds or milliseconds."""

    def convert_number(number: float) -> date:
        if 10_000 <= number < 100_000:
            return date(1899, 12, 30) + timedelta(number)
        if 1e8 <= number < 1e13:
            return date(1970, 1, 1) + timedelta(seconds=number if number < 1e10 else number / 1000)
        if match := _COMPACT_DATE.fullmatch(f"{number:.15g}01"):
            return date(int(match[1]), int(match[2]), 1)
        raise InputError(f"The column {name!r} contains numbers such as {number:g}; specify a bin width, as in :10.")

    return Column("date", [None if number is None else convert_number(number) for number in numbers])


def get_decimal_mark(cells: Iterable[Any]) -> str | None:
    """Return "point" if the file format types a cell as a number, and None if the decimal mark is unknown."""
    return "point" if any(isinstance(cell, Numeral) for cell in cells) else None


def parse_numbers(texts: list[str], decimal_mark: str | None) -> tuple[dict[str, float], str | None]:
    """Return the parsed numbers by text, and a text such as 1.234 if its separator is ambiguous."""
    without_units = {text: _UNIT.sub("", text.replace("\u2212", "-")) for text in texts}
    with_point = {
        text: float(re.sub("[, ']", "", key)) for text, key in without_units.items() if _POINT_NUMBER.fullmatch(key)
    }
    with_comma = {
        text: float(re.sub("[. ']", "", key).replace(",", "."))
        for text, key in without_units.items()
        if _COMMA_NUMBER.fullmatch(key)
    }
    if decimal_mark:
        return with_point if decimal_mark == "point" else with_comma, None
    if with_comma.keys() != with_point.keys():
        return max(with_point, with_comma, key=len), None
    ambiguous_texts = [text for text in with_point if with_point[text] != with_comma[text]]
    integers = [key for key in without_units.values() if key.isdigit()]
    if exponents := [
        text for text in ambiguous_texts if "e" in without_units[text].lower()
    ]:  # a mantissa has no digit grouping
        return with_point if "." in exponents[0] else with_comma, None
    if len({without_units[text][-4] for text in ambiguous_texts}) != 1:
        return with_point, next(iter(ambiguous_texts), None)
    as_decimals, as_thousands = sorted(
        (with_point, with_comma), key=lambda parsed_numbers: abs(parsed_numbers[ambiguous_texts[0]])
    )
    if any(len(key) > 4 for key in integers):  # some languages leave only four digits ungrouped
        return as_decimals, None
    if integers and any(
        without_units[text].endswith("0") for text in ambiguous_texts
    ):  # with fixed decimals as in 1.200, 7 would be 7.000
        return as_thousands, None
    return with_point, ambiguous_texts[0]


def _parse_dates(name: str, keys: list[str], order: str | None) -> dict[str, date]:
    days = {key: _TIME.sub("", key) for key in keys if len(key) < 60}
    distinct_days = list(dict.fromkeys(days.values()))
    sample = distinct_days[:20]
    if 3 * sum(any(parse_date(day, candidate) for candidate in DATE_ORDERS) for day in sample) < len(sample):
        return {}
    ambiguous_days = [day for day in distinct_days if _THREE_NUMBERS.fullmatch(day)]
    if ambiguous_days and order is None:
        dates_by_order = {
            candidate: [parse_date(day, candidate) for day in ambiguous_days] for candidate in DATE_ORDERS
        }
        max_valid_count = max(sum(map(bool, dates)) for dates in dates_by_order.values())
        order, *other_orders = (
            candidate for candidate in DATE_ORDERS if sum(map(bool, dates_by_order[candidate])) == max_valid_count
        )
        # Dot-separated dates never have the month first.
        other_orders = [
            candidate
            for candidate in other_orders
            if dates_by_order[candidate] != dates_by_order[order]
            and not (candidate == "mdy" and "." in ambiguous_days[0])
        ]
        if other_orders:
            raise InputError(
                f"Dates such as {ambiguous_days[0]} in the column {name!r} have an ambiguous order; specify it, as "
                f"in {name}:{order} or {name}:{other_orders[0]}, or read them as labels with {name}:text."
            )
    parsed_dates = {day: parse_date(day, order or "dmy") for day in distinct_days}
    return {key: value for key, day in days.items() if (value := parsed_dates[day])}


def _parse_year(digits: str) -> int:
    return int(digits) + (0 if len(digits) == 4 else 1900 if int(digits) >= 50 else 2000)


def parse_date(text: str, order: str) -> date | None:
    try:
        if match := _COMPACT_DATE.fullmatch(text) or _YEAR_FIRST.fullmatch(text):
            return date(*(int(digits or 1) for digits in match.groups()))
        if match := _MONTH_FIRST.fullmatch(text):
            return date(int(match[2]), int(match[1]), 1)
        if match := _THREE_NUMBERS.fullmatch(text):
            fields = dict(zip(order, match.groups(), strict=True))
            return date(_parse_year(fields["y"]), int(fields["m"]), int(fields["d"]))
        if match := _SHORT_CHINESE.fullmatch(text):
            return date(_parse_year(match[1]), int(match[2]), int(match[3] or 1))
        if match := _SHORT_MONTH.fullmatch(text):
            text = f"{match[1]} {_parse_year(match[2])}"
        # A month name without a year is a label.
        if _WORD.search(text) and (match := _NAMED_YEAR_LAST.fullmatch(text) or _NAMED_YEAR_FIRST.fullmatch(text)):
            pattern = re.sub(r"\d+", lambda number: "13" if number.start() == match.start("day") else "2001", text)
            return date(_parse_year(match["year"]), _parse_month(pattern), int(match["day"] or 1))
    except ValueError, OverflowError:
        pass
    return None


@lru_cache(1024)
def _parse_month(pattern: str) -> int:
    """Return the month of a date in 2001, or 0. Callers fix the day and year so that the slow parse is cached."""
    date_data = _build_date_parser().get_date_data(pattern)
    return date_data.date_obj.month if date_data.date_obj and date_data.period in ("day", "month") else 0


@cache
def _build_date_parser() -> Any:
    """Return a parser for dates with month names."""
    from dateparser.date import DateDataParser

    date_settings = {"REQUIRE_PARTS": ["month", "year"], "PREFER_DAY_OF_MONTH": "first", "DATE_ORDER": "DMY"}
    return DateDataParser(
        _LANGUAGES.split(), settings={"PARSERS": ["absolute-time"], "TIMEZONE": "UTC", **date_settings}
    )
