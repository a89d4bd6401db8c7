"""A file that is being read, with what every reader needs beside its bytes."""

import re
from collections import Counter
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, Self

from qprune.errors import listing
from qprune.formats.options import Options
from qprune.formats.readers.objects import to_column
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import Column, Table, check_lengths
from qprune.text import printable


@dataclass(frozen=True)
class InputFile:
    """One of a request's files. The stream is seekable."""

    name: str
    stream: BinaryIO
    options: Options
    report: Report
    caps: Caps
    used: Counter[str]
    """What all the request's files have used of the caps that they share."""

    @property
    def stem(self) -> str:
        """The name without its folders and its extension."""
        return re.sub(r"(?s).*[/\\]|\.[A-Za-z]\w{0,6}$", "", self.name)

    def inside(self, name: str) -> Self:
        """The same, named for a file, a sheet or a model that it holds."""
        return replace(self, name=f"{self.name}/{printable(name)}")

    def check(self, cap: str, count: int) -> None:
        """Refuse a count for which there is no room left."""
        self.caps.check(cap, self.used[cap] + count, self.name)

    def spend(self, cap: str, count: int) -> None:
        """Take a count from what is left."""
        self.check(cap, count)
        self.used[cap] += count

    def unpacking(self) -> AbstractContextManager[object]:
        """Limit memory to the unpacked bytes that are left."""
        return self.caps.limit_memory(self.caps.unpacked_bytes - self.used["unpacked_bytes"])

    def warn_of_single_values(self, keys: list[str]) -> None:
        if keys:
            self.report.warn(
                "left_out",
                f"{listing(map(printable, keys))} in {self.name} went unused, because a single "
                "value cannot be a column. Send settings as options.",
            )

    def column(self, name: str, value: Any) -> Column:
        return to_column(self.name, name, value, self.caps)

    def table(self, columns: list[Column], **facts: Any) -> Table:
        check_lengths(columns)
        return Table(self.name, columns, self.stem, **facts)
