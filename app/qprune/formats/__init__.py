"""Predictions as tools save them, read into a `Library` with a report of how."""

from qprune.formats.assembly.library import Reading
from qprune.formats.new_rows import NewRows
from qprune.formats.options import Options
from qprune.formats.pipeline import read_files, read_new_files, read_new_values, read_values
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps, TooLargeError
from qprune.formats.tables.table import File, warm_up

__all__ = [
    "Caps",
    "File",
    "NewRows",
    "Options",
    "Reading",
    "Report",
    "TooLargeError",
    "read_files",
    "read_new_files",
    "read_new_values",
    "read_values",
    "warm_up",
]
