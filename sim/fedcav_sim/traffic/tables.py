"""Users' tables, as spreadsheets save them: any of four separators, title rows, empty rows, decimal commas."""

import csv
import gzip
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy import pandas as pd
lazy import pyarrow
lazy from pyarrow import parquet

from fedcav.errors import InputError, reading

_ROWS_AT_ONCE = 200_000
_SEPARATORS = ";\t|,"  # the comma comes last, since it may be a decimal one
_TITLE_ROWS = 30
_LONGEST_HEADER = 100_000
MAX_ROWS = 10_000_000
_THOUSANDS = r"-?[1-9]\d{0,2}[.,]\d{3}"
_GROUPED = (  # numbers whose thousands are marked beyond doubt, and that mark
    (r"-?[1-9]\d{0,2}((,\d{3})+\.\d+|(,\d{3}){2,})", ","),
    (r"-?[1-9]\d{0,2}(\.\d{3})+,\d+", r"\."),
    ("-?[1-9]\\d{0,2}([ '\xa0\u202f]\\d{3})+([.,]\\d+)?", "[ '\xa0\u202f]"),
)
_NOT_AVAILABLE = ("na", "n/a", "#n/a", "nan", "null", "none")

POSITION_COLUMNS = {
    "x": ("x", "x_m", "easting"),
    "y": ("y", "y_m", "northing"),
    "lon": ("lon", "lng", "long", "longitude", "lon_deg", "longitude_deg", "gps_lon", "gps_longitude"),
    "lat": ("lat", "latitude", "lat_deg", "latitude_deg", "gps_lat", "gps_latitude"),
}

type Layout = Callable[[Sequence[str]], dict[int, str]]
"""Our names for a table's columns, by their index, judged from the cells of one row. Empty if the row does not tell."""


class TableFormat(NamedTuple):
    """How to find the wanted columns of one kind of table."""

    columns: Mapping[str, Sequence[str]]
    """The headings that stand for each of our names."""
    is_enough: Callable[[set[str]], bool]
    """Whether a row with these names is the header."""
    needs: str
    """What `is_enough` asks for, in words."""
    without_header: Layout = lambda _: {}
    """Asked about the first row, if no row is a header."""


@dataclass
class Rows:
    """Some rows of a table, under our names for its columns. Empty cells are missing values."""

    path: Path
    cells: pd.DataFrame
    """Indexed by line number."""
    headings: dict[str, str]
    """What the file calls each column."""
    separator: str = ""
    width: int = 0
    """Cells in the header."""
    has_header: bool = True

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def refuse(self, bad: np.ndarray, column: str, cause: str) -> None:
        """Raise an error for the first row at which `bad` holds, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            cell = self.cells[column].iloc[row]
            found = "is empty" if self.cells[column].isna().iloc[row] else f"'{str(cell)[:60]}' {cause}"
            raise InputError(f"{self.path}, line {self.cells.index[row]}: {self.headings.get(column, column)} {found}")

    def ends_mid_row(self) -> bool:
        """Whether the file stops within a row. A compressed or Parquet file that is cut off fails to read at all."""
        if self.path.suffix.lower() in (".gz", ".parquet"):
            return False
        with reading(self.path), self.path.open("rb") as file:
            file.seek(max(0, self.path.stat().st_size - 4096))
            last = re.split(rb"[\r\n]", file.read())[-1].strip(b" ")
        return bool(last) and last.count(self.separator.encode()) + 1 < self.width

    def text(self, column: str) -> np.ndarray:
        return self.cells[column].astype("str").fillna("").str.strip().to_numpy(object)

    def numbers(self, column: str, low: float = -1e12, high: float = 1e12, optional: bool = False) -> np.ndarray:
        """The column as floats within bounds. Empty cells of an `optional` one, and `NA`, are NaN."""
        cells = self.cells[column]
        if not pd.api.types.is_numeric_dtype(cells):
            cells = cells.str.strip().str.replace("−", "-").replace("", None)
            if optional:
                cells = cells.mask(cells.str.lower().isin(_NOT_AVAILABLE))
            if cells.str.contains("[, '\xa0\u202f]").any():
                cells = _without_thousands_marks(cells)
            for mark in ",." if self.separator == ";" else ",":
                marked = cells.str.contains(mark, regex=False).fillna(False).to_numpy(bool)
                is_ambiguous = marked.any() and cells[marked].str.fullmatch(_THOUSANDS).all()
                if is_ambiguous and not (mark == "." and marked.all() and self._has_decimal_points()):
                    self.refuse(marked, column, f"could be a decimal or thousands; write it without the '{mark}'")
            cells = cells.str.replace(",", ".", regex=False)
        try:
            values = cells.astype("float64").to_numpy()
        except ValueError:
            values = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
        empty = cells.isna().to_numpy() & optional
        self.refuse(np.isnan(values) & ~empty, column, "is not a number")
        self.refuse((values < low) | (values > high), column, f"should be from {low:g} to {high:g}")
        return values

    def _has_decimal_points(self) -> bool:
        """Whether any number has a point that cannot mark thousands, as in a file that SUMO wrote."""
        columns = (self.cells[name].str.strip() for name in self.cells)
        return any((cells.str.fullmatch(r"-?\d+\.\d+") & ~cells.str.fullmatch(_THOUSANDS)).any() for cells in columns)


def _without_thousands_marks(cells: pd.Series) -> pd.Series:
    """If one number shows which mark groups thousands, as 1,200.25 does, that mark is dropped from all."""
    for pattern, mark in _GROUPED:
        if cells.str.fullmatch(pattern).any():
            is_grouped = cells.str.fullmatch(rf"{pattern}|-?[1-9]\d{{0,2}}{mark}\d{{3}}")
            return cells.mask(is_grouped, cells.str.replace(mark, "", regex=True))
    return cells


def plain_heading(heading: str) -> str:
    """The heading in lower case, with its words joined by underscores."""
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


def read_table(path: Path, table: TableFormat) -> Iterator[Rows]:
    """Stream a CSV (gzipped or not) or Parquet file."""

    def match(headings: Sequence[str]) -> dict[int, str]:
        plain = [plain_heading(heading) for heading in headings]
        found = {}
        for name, known in table.columns.items():
            if heading := next((heading for heading in known if heading in plain), None):
                if plain.count(heading) > 1:
                    raise InputError(f"{path}: two columns are headed '{heading}'")
                found[plain.index(heading)] = name
        return found if table.is_enough(set(found.values())) else {}

    if path.suffix.lower() == ".parquet":
        yield from _parquet_rows(path, match, table.needs)
        return
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with reading(path, pd.errors.ParserError, csv.Error), opener(path, "rt", encoding="utf-8-sig") as file:
        lines = list(islice(iter(partial(file.readline, _LONGEST_HEADER), ""), _TITLE_ROWS))
        filled = [(number, line) for number, line in enumerate(lines) if line.strip(_SEPARATORS + " \n")]
        header = _find_columns(filled, match)
        fit = header or _find_columns(filled[:1], table.without_header)
        if fit is None:
            first = filled[0][1].strip() if filled else ""
            raise InputError(f"{path}: found no header row with {table.needs}. The file starts: {first[:100]!r}")
        skipped = fit.line + bool(header)
        file.seek(0)
        for _ in range(skipped):
            file.readline(_LONGEST_HEADER)
        width = len(fit.cells)
        titles = [cell.strip() if header else f"column {number}" for number, cell in enumerate(fit.cells, 1)]
        headings = {name: titles[index] for index, name in fit.names.items()}
        chunks = pd.read_csv(
            file,
            sep=fit.separator,
            names=range(width + 1),  # one more, to catch a row with too many cells
            index_col=False,
            dtype=str,
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=fit.separator != "\t",
            skip_blank_lines=False,
            chunksize=_ROWS_AT_ONCE,
        )
        for chunk in _quietly(chunks):
            chunk.index += skipped + 1
            if len(spilled := chunk[width].dropna()):
                cause = f"the cell '{spilled.iloc[0]}' has no heading. Is a decimal comma unquoted?"
                raise InputError(f"{path}, line {spilled.index[0]}: {cause}")
            cells = chunk[list(fit.names)].rename(columns=fit.names).dropna(how="all")
            yield Rows(path, cells, headings, fit.separator, width, bool(header))


class _ColumnRow(NamedTuple):
    """A line that tells which column is which."""

    line: int
    separator: str
    cells: list[str]
    names: dict[int, str]


def _find_columns(lines: list[tuple[int, str]], layout: Layout) -> _ColumnRow | None:
    for number, line in lines:
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if names := layout(cells):
                return _ColumnRow(number, separator, cells, names)
    return None


def read_whole_table(path: Path, table: TableFormat) -> Rows:
    """All the rows of a table, of which there must be some."""
    parts = []
    for number, rows in enumerate(read_table(path, table)):
        if number * _ROWS_AT_ONCE >= MAX_ROWS:
            raise InputError(f"{path}: has more than the limit of {MAX_ROWS:,} rows")
        parts += [rows] if len(rows.cells) else []
    if not parts:
        raise InputError(f"{path}: there are no rows under the header")
    return replace(parts[0], cells=pd.concat([rows.cells for rows in parts]))


def has_position(names: set[str]) -> bool:
    return {"x", "y"} <= names or {"lon", "lat"} <= names


def _quietly(chunks: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Without pandas' warning about a first row with too many cells, which the caller refuses in its own words."""
    while True:
        with warnings.catch_warnings(action="ignore"):
            chunk = next(chunks, None)
        if chunk is None:
            return
        yield chunk


def _parquet_rows(path: Path, match: Layout, needs: str) -> Iterator[Rows]:
    with reading(path, pyarrow.ArrowException), parquet.ParquetFile(path) as file:
        headings = file.schema_arrow.names
        names = {headings[index]: name for index, name in match(headings).items()}
        if not names:
            raise InputError(f"{path}: needs {needs}, but its columns are {', '.join(headings)}")
        line = 1
        for batch in file.iter_batches(_ROWS_AT_ONCE, columns=list(names)):
            cells = batch.to_pandas(ignore_metadata=True).rename(columns=names)
            cells.index += line
            line += len(cells)
            yield Rows(path, cells, {name: heading for heading, name in names.items()})
