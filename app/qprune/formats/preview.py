"""Follows a reading, to say what became of each column even if the upload is refused."""

from pydantic import BaseModel, Field, PrivateAttr

from qprune.engine.recipe.inputs import normalise_name
from qprune.formats.assembly.library import Reading, assemble
from qprune.formats.layouts.roles import named_columns
from qprune.formats.pipeline import Upload
from qprune.formats.report import ColumnRole, Report
from qprune.formats.tables.names import cell_text
from qprune.formats.tables.table import Column
from qprune.text import printable

_VALUES_SHOWN = 3
_LONGEST_VALUE = 40


class ColumnPreview(BaseModel):
    """A column of an upload. As in the options, a name stands for that column in every file."""

    name: str
    role: ColumnRole | None = Field(
        description="`model`: it holds predictions. `model_name`: it names each row's model. Null "
        "if the layout gives it another use, or if the upload was refused before it got a role."
    )
    first_values: list[str] = Field(description="Empty if a row has several values.")


class _RecordingReport(Report):
    _roles: dict[str, ColumnRole] = PrivateAttr(default_factory=dict)

    def record_role(self, role: ColumnRole, *columns: str) -> None:
        self._roles |= dict.fromkeys(map(normalise_name, columns), role)


class Trace:
    """Pass `read` to the pipeline. Afterwards this holds as much as was found out."""

    def __init__(self) -> None:
        self.models: list[str] = []
        self._columns: dict[str, Column] = {}
        self._report = _RecordingReport()

    def read(self, upload: Upload) -> Reading:
        """As `Upload.read`."""
        report = upload.report = self._report = _RecordingReport(**dict(upload.report))
        options = upload.options
        for table in (*upload.tables, *upload.label_tables):
            for column in (*table.roles.values(), *table.columns):
                self._columns.setdefault(column.name, column)
        try:
            part = upload.join()
            self.models = [printable(model.name) for model in part.models]
            for role, column in part.roles.items():
                report.record_role(role, column.name)
            return assemble(part, upload.options, report, upload.caps)
        finally:
            report.record_role("ignored", *options.ignore_columns)
            for role, name in named_columns(options).items():
                report.record_role(role, name)

    def columns(self) -> list[ColumnPreview]:
        """The columns that have a name, in the order of the files."""
        return [self._preview(column) for column in self._columns.values() if column.name]

    def _preview(self, column: Column) -> ColumnPreview:
        cells = column.cells[: _VALUES_SHOWN if column.width == 1 else 0]
        values = cells.to_pylist() if column.is_text else cells.ravel()
        shown = [printable(cell_text(value)[:_LONGEST_VALUE]) for value in values]
        role = self._report._roles.get(normalise_name(column.name))
        return ColumnPreview(name=printable(column.name), role=role, first_values=shown)
