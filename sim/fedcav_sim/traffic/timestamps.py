"""The time column of a trace table, in whatever form the logger or a spreadsheet wrote it."""

import numpy as np
lazy import pandas as pd

from fedcav_sim.traffic.tables import Rows
from fedcav_sim.traffic.xmlstream import parse_time_s

_UNIX_TIMES_S = (3e8, 4e9)  # 1979 to 2096
_YEAR_FIRST = r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)"
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})"
_MONTH_NAME = r"\b[A-Za-z]{3}[ -](\d\d?,? )?\d{4}"
_OTHER_FORMATS = ("%Y-%m-%d %I:%M:%S %p", "%d %b %Y %H:%M:%S", "%d-%b-%Y %H:%M:%S", "%b %d, %Y %H:%M:%S")
_SPREADSHEET_DAYS = (29_000, 72_000)  # 1979 to 2097
_DIGITS_ONLY = r"^((?:19|20)\d\d)(\d\d)(\d\d)T?(\d\d)(\d\d)(\d\d)Z?$"


def times_s(rows: Rows) -> np.ndarray:
    """Each row's time, from the column `time_ms` or `time`. A time of day is joined to the column `date`, if any."""
    if "time" not in rows:
        return rows.numbers("time_ms", high=1e13) / 1000
    if pd.api.types.is_numeric_dtype(rows.cells["time"]):
        return _counted_s(rows)
    codes, distinct = pd.factorize(rows.text("time"))
    texts = pd.Series(distinct, dtype="str")
    if texts.str.match(f"{_YEAR_FIRST}|{_YEAR_LAST}|{_DIGITS_ONLY}|.*{_MONTH_NAME}").any():
        return _dates_s(rows, "time")
    if not texts.str.contains(":", regex=False).any():
        return _counted_s(rows)
    values = np.empty(len(texts))
    for code, text in enumerate(texts):
        try:
            values[code] = parse_time_s(text)
        except ValueError:
            rows.refuse(codes == code, "time", "is not seconds, h:m:s, d:h:m:s or a date such as 2024-05-17 07:30:00")
    if "date" in rows:
        return _dates_s(rows, "date") + values[codes]
    wraps = (np.diff(values[codes], prepend=0) < -23 * 3600) & (values.max() < 86_400)
    rows.refuse(wraps, "time", "seems to be past midnight; write the day too, as d:h:m:s")
    return values[codes]


def _counted_s(rows: Rows) -> np.ndarray:
    """Seconds, unless the numbers give away Unix time in smaller units, or a spreadsheet's count of days."""
    values = rows.numbers("time", high=1e19)
    earliest_s, latest_s = _UNIX_TIMES_S
    for per_second in (1e3, 1e6, 1e9):
        if earliest_s < np.median(values) / per_second < latest_s:
            return values / per_second
    first_day, last_day = _SPREADSHEET_DAYS
    if first_day < values.min() < last_day and np.ptp(values) < 7 and np.abs(values - values.round(3)).max() > 1e-6:
        return (values - first_day) * 86_400
    rows.refuse(values > 1e11, "time", "is neither seconds nor Unix time")
    return values


def _dates_s(rows: Rows, column: str) -> np.ndarray:
    """Unix time. Only differences matter, so 01/02/2024 is read in the order that keeps the rows closer together.

    The wrong order would put two days a month apart, which is longer than a trace may be.
    """
    codes, distinct = pd.factorize(rows.text(column))
    texts = pd.Series(distinct, dtype="str").str.replace(_DIGITS_ONLY, r"\1-\2-\3 \4:\5:\6", regex=True)
    texts = texts.str.replace(_YEAR_FIRST, r"\1-\2-\3", regex=True).str.removesuffix(" UTC")
    orders = (r"\3-\2-\1", r"\3-\1-\2") if texts.str.match(_YEAR_LAST).any() else (r"\3-\2-\1",)
    readings = [_parsed_s(texts.str.replace(_YEAR_LAST, order, regex=True)) for order in orders]
    seconds = min(readings, key=lambda reading: (reading.isna().sum(), reading.max() - reading.min())).to_numpy()[codes]
    rows.refuse(np.isnan(seconds), column, "is not a date such as 2024-05-17 or 2024-05-17 07:30:00")
    return seconds


def _parsed_s(texts: pd.Series) -> pd.Series:
    """Unix time, or NaN for a text that is no date."""
    seconds = pd.Series(np.nan, texts.index)
    for form in ("ISO8601", *_OTHER_FORMATS):
        moments = pd.to_datetime(texts[seconds.isna()], format=form, utc=True, errors="coerce")
        seconds = seconds.fillna((moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds())
    return seconds
