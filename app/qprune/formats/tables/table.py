"""Columns, the tables that files are read into, and the parts that a library is joined from."""

import statistics
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, BinaryIO, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qprune.engine.arrays import Bools, Floats, Ints
from qprune.engine.recipe.inputs import Classes
from qprune.errors import InputError, listing
from qprune.formats.report import Role as Role
from qprune.formats.tables.names import cell_text, header_key
from qprune.formats.tables.numerals import first_unparsed, parse_numbers
from qprune.text import is_storable

LARGEST = 1e100
"""Sums of squares of anything smaller stay finite."""
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


@dataclass
class File:
    """An uploaded file. The stream is seekable."""

    name: str
    stream: BinaryIO


@dataclass(frozen=True, eq=False)
class Column:
    """Cells under one name, which know where they came from."""

    source: str
    name: str
    cells: Any
    """A numpy array of numbers, [rows] or [rows, classes]; or an Arrow array of text."""
    classes: tuple[str, ...] | None = None
    """The class or level of each number of a row, where the upload says."""
    decimal: str = "."
    """The decimal mark of numbers that are still text."""
    origins: Ints | None = None
    """Each row's position in the source, once rows have been picked or reordered."""
    headers: tuple[str, ...] = ()
    """For each of `classes`, the header that named it."""
    covers: Bools | None = None
    """Once a model's gaps have been cut out: the rows that its cells are for."""

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def is_text(self) -> bool:
        return not isinstance(self.cells, np.ndarray)

    @property
    def width(self) -> int:
        """How many values a row has."""
        cells = self.cells
        return int(cells.shape[1]) if isinstance(cells, np.ndarray) and cells.ndim > 1 else 1

    @cached_property
    def header_key(self) -> str:
        return header_key(self.name)

    @cached_property
    def has_percent_signs(self) -> bool:
        """If so, `numbers` are fractions already."""
        return self.is_text and bool(pc.any(pc.ends_with(self.cells, "%")).as_py())

    @cached_property
    def has_fractions(self) -> bool:
        """Whether some number is not whole. The first rows settle it, as a rule."""
        if (numbers := self.numbers) is None:
            return False
        if numbers.size and numbers.item(0) % 1 > 0:
            return True
        return any((np.abs(some - some.round()) > 0).any() for some in (numbers[:100], numbers))

    def place(self, row: int | None = None) -> str:
        """Where the column or one of its cells is, for a message. Rows count from 1."""
        column = f"{self.source}, {self.name!r}" if self.name else self.source
        if row is None:
            return column
        return f"{column}, row {(row if self.origins is None else self.origins[row]) + 1}"

    def check_single(self, advice: str = "") -> None:
        """Refuse a column with several values a row."""
        if self.width > 1:
            raise InputError(
                f"{self.place()} has {self.width} values per row. Give each row one value.{advice}"
            )

    def take(self, rows: Ints) -> Self:
        """The column on the given rows."""
        origins = rows if self.origins is None else self.origins[rows]
        return replace(
            self, cells=self.cells.take(rows) if self.is_text else self.cells[rows], origins=origins
        )

    @cached_property
    def numbers(self) -> Floats | None:
        """The cells as numbers, NaN where missing; None if any is a word."""
        if self.is_text:
            return parse_numbers(self.cells, self.decimal)
        if self.cells.dtype in _FLOATS:
            return np.asarray(self.cells)
        kind = np.float32 if self.cells.dtype.str[1:] == "f4" else np.float64
        with np.errstate(over="ignore"):
            return np.asarray(self.cells, kind)

    @property
    def covered(self) -> Bools | slice:
        """Picks the rows that the cells are for out of all the rows."""
        return slice(None) if self.covers is None else self.covers

    def on_all_rows(self, values: Any, gap: float = np.nan) -> Any:
        """Values that follow the cells, with the gaps put back."""
        if self.covers is None:
            return values
        whole = np.full((len(self.covers), *values.shape[1:]), gap, values.dtype)
        whole[self.covers] = values
        return whole

    @cached_property
    def extremes(self) -> tuple[Any, Any]:
        """The least and the greatest of `numbers`, in their type. NaN if any is missing."""
        if self.numbers is None or not self.numbers.size:
            return np.inf, -np.inf
        return self.numbers.min(), self.numbers.max()

    def finite(self) -> Floats:
        """The cells as numbers, all of which must be there and of a usable size."""
        numbers = self.numbers
        if numbers is None:
            row = first_unparsed(self.cells, self.decimal)
            raise InputError(
                f"{self.place(row)}: {self.cells[row].as_py()[:60]!r} is not a number. Correct it, "
                "or list the column in the option `ignore_columns` if it is not needed."
            )
        # A float32 can be finite and still have no float32 square.
        largest = 1e18 if numbers.dtype == np.float32 else LARGEST
        low, high = self.extremes
        if not (-largest <= low and high <= largest):
            at = tuple(np.argwhere(~(np.abs(numbers) <= largest))[0])
            if np.isnan(value := numbers[at]):
                fault = "the value is missing (empty or NaN). Fill it in"
            elif np.isinf(value):
                fault = "the value is infinite. Correct it"
            else:
                fault = f"{value:.3g} is too large to square safely. Rescale the values"
            raise InputError(f"{self.place(at[0])}: {fault}, or leave out that row or model.")
        return numbers

    @cached_property
    def is_unique(self) -> bool:
        """Whether no two rows have the same cell."""
        # Sorting numbers is many times faster than hashing them or their text.
        if self.numbers is not None and self.width == 1:
            ordered = np.sort(self.numbers, None)
            if (ordered[1:] > ordered[:-1]).all():
                return True
        return len(self.cells.unique() if self.is_text else np.unique(self.cells)) == len(self)

    @cached_property
    def spellings(self) -> tuple[list[str], Ints]:
        """The spellings that occur, and each row's position among them. A missing cell is ""."""
        self.check_single()
        if self.is_text:
            coded = pc.dictionary_encode(self.cells, "encode")
            found, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy()
        else:
            found, codes = np.unique(self.cells, return_inverse=True)
        return [cell_text(value) for value in found], codes.astype(np.int64)

    @cached_property
    def distinct(self) -> tuple[list[str], Ints]:
        """`spellings`, of a column in which no cell may be missing."""
        names, codes = self.spellings
        for code, name in enumerate(names):
            if not name or not is_storable(name):
                fault = "holds a NUL character" if name else "is missing (empty or NaN)"
                raise InputError(
                    f"{self.place(int(np.argmax(codes == code)))}: the value {fault}. "
                    "Correct it, or leave out that row."
                )
        return names, codes

    def to_arrow(self) -> Any:
        """The cells as an Arrow array, with a list for a row of several numbers."""
        if self.is_text:
            return self.cells
        cells = self.numbers if self.cells.dtype.kind == "f" else self.cells
        flat = pa.array(np.asarray(cells, np.asarray(cells).dtype.newbyteorder("=")).ravel())
        return flat if self.width == 1 else pa.FixedSizeListArray.from_arrays(flat, self.width)

    def find_classes(self, classes: Classes) -> Floats:
        """The position of each row's class, or NaN if it has none of these."""
        names, codes = self.spellings
        return np.array([classes.find(name) for name in names], np.float64)[codes]

    def class_positions(self, classes: Classes) -> Ints:
        """The class of each row."""
        names, codes = self.distinct
        found = [classes.find(name) for name in names]
        if None in found:
            row = int(np.argmax(np.array([f is None for f in found])[codes]))
            raise InputError(
                f"{self.place(row)}: {names[codes[row]][:60]!r} is not one of the classes "
                f"{listing(classes.names)}. Correct it, or list every class in the option "
                "`classes`."
            )
        return np.array(found, np.int64)[codes]


def text_cells(texts: list[str]) -> Any:
    """Strings as the cells of a `Column`."""
    return pa.array(texts, pa.string())


def check_lengths(columns: list[Column]) -> None:
    """Refuse columns of one table that differ in length, blaming the odd one."""
    lengths = [len(column) for column in columns]
    if len(set(lengths)) > 1:
        usual = columns[lengths.index(statistics.mode(lengths))]
        odd = next(column for column in columns if len(column) != len(usual))
        raise InputError(
            f"{odd.place()} has {len(odd):,} rows but {usual.name or usual.source!r} has "
            f"{len(usual):,}. Give every model one value for each row."
        )


def warm_up() -> None:
    """Spare the first upload a wait: Arrow imports pandas, where installed, on its first array."""
    text_cells([""])


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length."""

    source: str
    columns: list[Column]
    model: str | None = None
    """The name for a model that the columns do not name: the file's, as a rule."""
    keyed: bool = False
    """True if each column is known to be a whole model, as in a mapping."""
    whole: bool = False
    """True if the table is known to hold the one model `model`."""
    roles: dict[Role, Column] = field(default_factory=dict)
    """Further columns, whose roles the container states."""
    options: dict[str, Any] = field(default_factory=dict)
    """Options that the container states. The sender's own come first."""
    variant: str = ""
    """What tells this model from the others of the long table that it was cut from."""
    alias: str = ""
    """`variant` in full, with what all the table's models have in common."""
    headed: bool = False
    """True if `variant` is a name by itself, without the file's."""


@dataclass(eq=False)
class LibraryPart:
    """What one table says about its rows."""

    source: str
    models: list[Column] = field(default_factory=list)
    """A column for each model, under the model's name."""
    roles: dict[Role, Column] = field(default_factory=dict)
    scores_of: set[str] = field(default_factory=set)
    """What its lone scores beside predicted classes proved to be, as the option `score_of` says."""

    @property
    def columns(self) -> list[Column]:
        return [*self.models, *self.roles.values()]

    @property
    def rows(self) -> int:
        first = self.columns[0]
        return len(first if first.covers is None else first.covers)
