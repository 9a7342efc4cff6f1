"""Users' tables, as spreadsheets save them: any of four separators, title rows, empty rows, decimal commas."""

import csv
import gzip
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fedcav.errors import InputError, reading

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_ONCE = 200_000
_TITLE_ROWS = 30

POSITION_COLUMNS = {
    "x": ("x", "x_m", "easting"),
    "y": ("y", "y_m", "northing"),
    "lon": ("lon", "lng", "long", "longitude", "lon_deg", "longitude_deg"),
    "lat": ("lat", "latitude", "lat_deg", "latitude_deg"),
}


@dataclass
class Rows:
    """Some rows of a table, under our names for its columns. Empty cells are missing values."""

    path: Path
    cells: "pd.DataFrame"
    """Indexed by line number."""
    decimal_comma: bool = False

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def refuse(self, bad: np.ndarray, column: str, cause: str) -> None:
        """Raise an error for the first row at which `bad` holds, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            cell = self.cells[column].iloc[row]
            found = "is empty" if self.cells[column].isna().iloc[row] else f"'{str(cell)[:60]}' {cause}"
            raise InputError(f"{self.path}, line {self.cells.index[row]}: {column} {found}")

    def text(self, column: str) -> np.ndarray:
        return self.cells[column].astype("str").fillna("").str.strip().to_numpy(object)

    def numbers(self, column: str, low: float = -1e12, high: float = 1e12, optional: bool = False) -> np.ndarray:
        """The column as floats within bounds. Empty cells of an `optional` one are NaN."""
        import pandas as pd

        cells = self.cells[column]
        if not pd.api.types.is_numeric_dtype(cells):
            cells = cells.str.strip().replace("", None)
            if self.decimal_comma and cells.str.contains(",", regex=False).any():
                grouped = cells.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}") | ~cells.str.contains(",", regex=False)
                if grouped.fillna(True).all():
                    commas = cells.str.contains(",", regex=False).fillna(False).to_numpy(bool)
                    self.refuse(commas, column, "could be a decimal or thousands; write it without the comma")
                cells = cells.str.replace(",", ".", regex=False)
        try:
            values = cells.astype("float64").to_numpy()
        except ValueError:
            values = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
        empty = cells.isna().to_numpy() & optional
        self.refuse(np.isnan(values) & ~empty, column, "is not a number")
        self.refuse((values < low) | (values > high), column, f"should be from {low:g} to {high:g}")
        return values


def read_table(
    path: Path, columns: Mapping[str, Sequence[str]], is_enough: Callable[[set[str]], bool], needs: str
) -> Iterator[Rows]:
    """Stream a CSV (gzipped or not) or Parquet file.

    `columns` gives the headings that stand for each of our names. The header is the first row whose names satisfy
    `is_enough`; `needs` says what that takes.
    """
    import pandas as pd

    def match(headings: Sequence[str]) -> dict[int, str]:
        plain = [re.sub(r"[^a-z0-9]+", "_", heading.lower()).strip("_") for heading in headings]
        found = {}
        for name, known in columns.items():
            if heading := next((heading for heading in known if heading in plain), None):
                if plain.count(heading) > 1:
                    raise InputError(f"{path}: two columns are headed '{heading}'")
                found[plain.index(heading)] = name
        return found if is_enough(set(found.values())) else {}

    if path.suffix.lower() == ".parquet":
        yield from _parquet_rows(path, match, needs)
        return
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with reading(path, pd.errors.ParserError, csv.Error), opener(path, "rt", encoding="utf-8-sig") as file:
        first = ""
        for number, line in enumerate(islice(file, _TITLE_ROWS), 1):
            first = first or line.strip()
            for separator in ",;\t|":
                headings = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                if names := match(headings):
                    break
            else:
                continue
            width = len(headings)
            chunks = pd.read_csv(
                file,
                sep=separator,
                names=range(width + 1),  # one more, to catch a row with too many cells
                index_col=False,
                dtype=str,
                keep_default_na=False,
                na_values=[""],
                skipinitialspace=separator != "\t",
                skip_blank_lines=False,
                chunksize=_ROWS_AT_ONCE,
            )
            for chunk in chunks:
                chunk.index += number + 1
                Rows(path, chunk.rename(columns={width: "the extra cell"})).refuse(
                    chunk[width].notna().to_numpy(), "the extra cell", "has no heading. Is a decimal comma unquoted?"
                )
                cells = chunk[list(names)].rename(columns=names).dropna(how="all")
                yield Rows(path, cells, decimal_comma=True)
            return
    raise InputError(f"{path}: found no header row with {needs}. The file starts: {first[:100]!r}")


def read_whole_table(
    path: Path, columns: Mapping[str, Sequence[str]], is_enough: Callable[[set[str]], bool], needs: str
) -> Rows:
    import pandas as pd

    parts = [rows.cells for rows in read_table(path, columns, is_enough, needs) if len(rows.cells)]
    if not parts:
        raise InputError(f"{path}: there are no rows under the header")
    return Rows(path, pd.concat(parts), decimal_comma=True)


def has_position(names: set[str]) -> bool:
    return {"x", "y"} <= names or {"lon", "lat"} <= names


def _parquet_rows(path: Path, match: Callable[[Sequence[str]], dict[int, str]], needs: str) -> Iterator[Rows]:
    import pyarrow
    from pyarrow import parquet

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
            yield Rows(path, cells)
