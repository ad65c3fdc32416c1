"""Convert Arrow columns of any logical type to Python values."""

import json
from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import Any

_EPOCH = datetime(1970, 1, 1)
_MONTH_NAMES = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAY_NAMES = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
_MONTHS_PER_PERIOD = {"M": 1, "Q": 3, "Y": 12, "A": 12}
_PERIODS_PER_DAY = {"D": 1, "h": 24, "H": 24, "min": 1440, "T": 1440, "s": 86_400, "S": 86_400}
_PERIODS_PER_DAY |= {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def convert_column(column: Any, field: Any) -> list[Any]:
    """Return the values of an Arrow `column` with the schema `field`. Times are truncated to microseconds."""
    import pyarrow as pa

    if frequency := _get_period_frequency(field):
        ordinals = [value for chunk in column.chunks for value in getattr(chunk, "storage", chunk).to_pylist()]
        return _map_distinct(lambda ordinal: _convert_period(ordinal, frequency), ordinals)
    if (data_type := _get_microsecond_type(column.type)) != column.type:
        column = column.cast(data_type, safe=False)
    try:
        return column.to_pylist()
    except OverflowError, LookupError, pa.ArrowInvalid:  # a date beyond the years 1 to 9999, or an unknown time zone
        return list(map(_convert_scalar, column))


def _get_microsecond_type(data_type: Any) -> Any:
    """Return `data_type` with nanoseconds replaced by microseconds, since Python's types have no nanoseconds."""
    import pyarrow as pa

    if pa.types.is_list(data_type) or pa.types.is_large_list(data_type):
        value_type = _get_microsecond_type(data_type.value_type)
        return data_type if value_type == data_type.value_type else pa.large_list(value_type)
    if pa.types.is_struct(data_type):
        return pa.struct([field.with_type(_get_microsecond_type(field.type)) for field in data_type])
    if getattr(data_type, "unit", None) != "ns":
        return data_type
    if pa.types.is_timestamp(data_type):
        return pa.timestamp("us", data_type.tz)
    return pa.duration("us") if pa.types.is_duration(data_type) else pa.time64("us")


def _convert_scalar(scalar: Any) -> Any:
    """Convert one value. A date or time that Python cannot represent is clamped to its range, in UTC."""
    import pyarrow as pa

    try:
        return scalar.as_py()
    except OverflowError, LookupError, pa.ArrowInvalid:
        if pa.types.is_timestamp(scalar.type):
            return _add_to_epoch(scalar.value, _PERIODS_PER_DAY[scalar.type.unit])
        if pa.types.is_date(scalar.type):
            return _add_to_epoch(scalar.value, 1 if pa.types.is_date32(scalar.type) else _PERIODS_PER_DAY["ms"]).date()
        return list(map(_convert_scalar, scalar.values)) if isinstance(scalar, pa.ListScalar) else None


def _add_to_epoch(period_count: int, periods_per_day: int) -> datetime:
    try:
        return _EPOCH + timedelta(microseconds=period_count * _PERIODS_PER_DAY["us"] // periods_per_day)
    except OverflowError:
        return datetime.max if period_count > 0 else datetime.min


def _get_period_frequency(field: Any) -> str | None:
    """Return the frequency of a pandas period column, whether or not pandas has registered its extension type."""
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return field.type.freq
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == b"pandas.period":
        return json.loads(metadata[b"ARROW:extension:metadata"])["freq"]
    return None


def _convert_period(ordinal: int, frequency: str) -> date | int:
    """Return the start of a pandas period. The suffix of a frequency such as Q-MAR names where its cycle ends."""
    unit, _, cycle_end = frequency.lstrip("0123456789").partition("-")
    if month_count := _MONTHS_PER_PERIOD.get(unit):
        year_offset, month_index = divmod(ordinal * month_count + _MONTH_NAMES.index(cycle_end or "DEC") - 11, 12)
        return date(min(max(1970 + year_offset, 1), 9999), month_index + 1, 1)
    if unit == "W":  # week 1 of W-SUN starts on 1969-12-29
        return _add_to_epoch(7 * ordinal - 10 + (_WEEKDAY_NAMES.index(cycle_end or "SUN") + 1) % 7, 1).date()
    if unit == "B":  # business days; 1970-01-01 is a Thursday
        week_index, weekday = divmod(ordinal + 3, 5)
        return _add_to_epoch(7 * week_index + weekday - 3, 1).date()
    return _add_to_epoch(ordinal, _PERIODS_PER_DAY[unit]) if unit in _PERIODS_PER_DAY else ordinal


def _map_distinct(convert: Callable[[Any], Any], values: list[Any]) -> list[Any]:
    converted = {value: convert(value) for value in set(values) - {None}}
    return list(map(converted.get, values))
