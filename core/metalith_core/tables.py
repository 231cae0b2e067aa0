"""Delimited text tables, as people and spreadsheets save them."""

import csv
import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from metalith_core.errors import InputError
from metalith_core.files import PathLike, read_text


@dataclass(frozen=True)
class Table:
    """Columns of text by lower-case name, and each row's line in the file."""

    path: str
    columns: dict[str, list[str]]
    lines: np.ndarray

    def numbers(self, name: str) -> np.ndarray:
        """A column as floats, NaN where it is empty. A comma in a number is a decimal mark."""
        column = self.columns[name]
        values = np.full(len(column), np.nan)
        for row, text in enumerate(column):
            if text:
                try:
                    values[row] = float(text.replace(",", "."))
                except ValueError:
                    raise InputError(
                        f"{self.path}, line {self.lines[row]}: {name} is {text!r}. Give a plain number."
                    ) from None
        return values


def read_table(path: PathLike, is_header: Callable[[list[str]], bool], expected: str) -> Table:
    """The table under the first line whose lower-case names satisfy `is_header`.

    `expected` describes that line, for the error when there is none.
    """
    text = io.StringIO(read_text(path))
    try:
        for header_line, line in enumerate(text, 1):
            for delimiter in sorted(",;\t|", key=line.count, reverse=True):
                names = [name.strip().lower() for name in next(csv.reader([line], delimiter=delimiter), [])]
                if is_header(names):
                    return _rows(str(path), names, text, delimiter, header_line)
    except csv.Error as error:
        raise InputError(f"{path}: not a text table ({error}).") from error
    raise InputError(f"{path}: no header line found. Expected {expected}.")


def _rows(path: str, names: list[str], text: io.StringIO, delimiter: str, header_line: int) -> Table:
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{path}, line {header_line}: the column {twice[0]!r} appears twice. Keep one.")
    rows, lines = [], []
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
    for fields in reader:
        row = [field.strip() for field in fields]
        if not any(row):
            continue
        if any(row[len(names) :]):
            raise InputError(
                f"{path}, line {header_line + reader.line_num}: {len(row)} values under {len(names)} column "
                "names. With decimal commas, separate the columns by semicolons."
            )
        rows.append(row + [""] * (len(names) - len(row)))
        lines.append(header_line + reader.line_num)
    columns = {name: [row[i] for row in rows] for i, name in enumerate(names) if name}
    return Table(path, columns, np.array(lines, int))
