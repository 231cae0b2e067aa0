"""Delimited text tables, as people and spreadsheets save them."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, repeat
from pathlib import Path

import numpy as np

from metalith_core.errors import InputError
from metalith_core.files import PathLike, read_text

MOST_BYTES = 2**31
MOST_TITLE_LINES, LONGEST_HEADER = 1000, 100_000
PIECE_ROWS = 20_000
_COMMENT = re.compile(r"%|#(?![A-Z/0]+[!?]|N/A|##)")  # a spreadsheet's #REF! is no comment
_DECIMAL = r"[-+−]?\d*%s\d+(?:[eE][-+]?\d+)?"
_GROUPED = r"[-+−]?[1-9]\d{0,2}%s\d{3}"  # 1,234 or 1.234: the mark may be a thousands separator


@dataclass(frozen=True)
class Table:
    """Rows of text under lower-case names. Each row has a field for every name, with no quotes or padding."""

    path: str
    names: list[str]
    rows: list[str]
    delimiter: str  # between the fields of `rows`
    lines: np.ndarray  # each row's line in the file
    semicolons: bool  # spreadsheets separate by them where the comma is the decimal mark

    def text(self, name: str) -> list[str]:
        index = self.names.index(name)
        return [row.split(self.delimiter, index + 1)[index] for row in self.rows]

    def _pieces(self) -> Iterator[tuple[int, str]]:
        """Each piece's first row, and its text with a delimiter on both sides of every field."""
        mark = self.delimiter
        for start in range(0, len(self.rows), PIECE_ROWS):
            yield start, mark + f"{mark}\n{mark}".join(self.rows[start : start + PIECE_ROWS]) + mark

    @cached_property
    def _doubtful(self) -> str | None:
        """The pattern of numbers that could be read two ways, if commas appear inside any."""
        mark = re.escape(self.delimiter)

        def holds(field: str) -> bool:
            return any(re.search(mark + field + mark, piece) for _, piece in self._pieces())

        if self.delimiter == "," or not any("," in row for row in self.rows):
            return None
        decimal_commas = holds(f"(?!{_GROUPED % ','}{mark}){_DECIMAL % ','}") or (
            self.semicolons and not holds(_DECIMAL % r"\.")
        )
        return _GROUPED % (r"\." if decimal_commas else ",")

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """Floats (row, name). An empty field, or the NaN that MATLAB writes for one, is NaN."""
        mark, columns = self.delimiter, [self.names.index(name) for name in names]
        values = np.empty((len(self.rows), len(columns)))
        for start, piece in self._pieces() if columns else ():
            if self._doubtful and re.search(f"{re.escape(mark)}{self._doubtful}{re.escape(mark)}", piece):
                self._refuse_faults(start, columns)
            for _ in range(2):  # the first pass fills every other field of a run of empty ones
                piece = piece.replace(mark * 2, f"{mark}nan{mark}")
            piece = (piece if mark == "," else piece.replace(",", ".")).replace("−", "-")
            try:
                read = np.loadtxt(
                    piece.split("\n"),
                    delimiter=mark,
                    usecols=[c + 1 for c in columns],
                    comments=None,
                    ndmin=2,
                )
            except ValueError as error:
                self._refuse_faults(start, columns)
                raise InputError(f"{self.path}: some values are not plain numbers ({error}).") from error
            if np.isinf(read).any():
                self._refuse_faults(start, columns)
            values[start : start + PIECE_ROWS] = read
        return values

    def _refuse_faults(self, start: int, columns: list[int]) -> None:
        for row, line in zip(self.rows[start : start + PIECE_ROWS], self.lines[start:], strict=False):
            fields = row.split(self.delimiter)
            for column in columns:
                text = fields[column]
                if self._doubtful and re.fullmatch(self._doubtful, text):
                    remedy = (
                        f"That could be {text[:-4]}{text[-3:]} or {text[:-4]}.{text[-3:]}. Save the table "
                        "with no thousands separators, and with decimal points throughout"
                    )
                elif text and ((value := as_number(text)) is None or np.isinf(value)):
                    remedy = "Give a plain number, with no unit or thousands separator"
                else:
                    continue
                raise InputError(
                    f"{self.path}, line {line}: {self.names[column]} is {text[:40]!r}. {remedy}."
                )


def as_number(text: str) -> float | None:
    """With either decimal mark; None if it is no number."""
    try:
        return None if "_" in text else float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None


def _split(line: str, delimiter: str) -> list[str]:
    line = " ".join(line.split()) if delimiter == " " else line
    return [
        field.strip() for field in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    ]


def read_table(path: PathLike, is_header: Callable[[list[str]], bool], expected: str) -> Table:
    """The table under the first line whose lower-case names satisfy `is_header`.

    `expected` describes that line, for the error when there is none.
    """
    if Path(path).is_file() and Path(path).stat().st_size > MOST_BYTES:
        raise InputError(f"{path}: is over {MOST_BYTES >> 30} GiB. Split it.")
    lines = read_text(path).split("\n")
    try:
        for number, line in enumerate(lines[:MOST_TITLE_LINES], 1):
            present = sorted((mark for mark in ",;\t|" if mark in line), key=line.count, reverse=True)
            for delimiter in (present or " ") if len(line) < LONGEST_HEADER else ():
                names = [name.lower() for name in _split(line.lstrip("#% "), delimiter)]
                if is_header(names):
                    return _table(str(path), names, lines, number, delimiter)
    except csv.Error as error:
        raise InputError(f"{path}: not a text table ({error}).") from error
    raise InputError(f"{path}: no header line found. Expected {expected}.")


def _unquoted(path: str, rows: list[str], lines: np.ndarray, delimiter: str) -> tuple[list[str], np.ndarray]:
    """The rows with tabs between their fields, and their lines. A quoted field may span lines."""
    reader = csv.reader(rows, delimiter=delimiter, skipinitialspace=True, strict=True)
    plain, starts = [], [0]
    try:
        for fields in reader:
            plain.append("\t".join([field.strip().replace("\t", " ") for field in fields]))
            starts.append(reader.line_num)
    except csv.Error as error:
        raise InputError(f"{path}, line {lines[starts[-1]]}: a quote is not closed ({error}).") from error
    return plain, lines[starts[:-1]]


def _table(path: str, names: list[str], every: list[str], header_line: int, delimiter: str) -> Table:
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{path}, line {header_line}: the column {twice[0]!r} appears twice. Keep one.")
    rows, lines, mark = every[header_line:], np.arange(header_line, len(every)) + 1, delimiter
    # Searching the whole text first spares a clean table most passes over its rows.
    text, header = "\n".join(rows), every[header_line - 1]
    if "#" in text or "%" in text or header in rows:
        # Comments go, and so does the header where tables were joined end to end.
        kept = np.array([not _COMMENT.match(row) and row != header for row in rows], bool)
        rows, lines = list(compress(rows, kept)), lines[kept]
        text = "\n".join(rows)
    if delimiter == " ":
        rows = [" ".join(row.split()) for row in rows]
    if delimiter == " " or any(sign in text for sign in '" \xa0'):
        rows = [re.sub(r'(?<=") +(?=[,;|\t]|$)', "", row) if '" ' in row else row for row in rows]
        (rows, lines), mark = _unquoted(path, rows, lines, delimiter), "\t"
    kept = np.fromiter(map(bool, map(str.lstrip, rows, repeat(mark + "\t\x1a"))), bool)
    rows, lines = list(compress(rows, kept)), lines[kept]
    for index in np.flatnonzero(np.fromiter(map(str.count, rows, repeat(mark)), int) != len(names) - 1):
        row = rows[index].rstrip(mark)
        count = row.count(mark) + 1
        if count > len(names) or delimiter == " ":
            remedy = "With decimal commas, separate the columns by semicolons"
            raise InputError(
                f"{path}, line {lines[index]}: {count} values under {len(names)} column names. "
                f"{remedy if delimiter == ',' else 'Give every column a name and a value'}."
            )
        rows[index] = row + mark * (len(names) - count)
    return Table(path, names, rows, mark, lines, delimiter == ";")
