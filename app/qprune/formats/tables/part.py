"""The name under which the estimators import `LibraryPart`."""

from qprune.formats.tables.table import LibraryPart

Part = LibraryPart
