"""Driving a run from a test."""

from qprune.engine.qtable import QTable
from qprune.engine.run import Run
from qprune.engine.spec import Spec
from qprune.engine.spec.methods import resolve
from qprune.engine.summary import summarise


def resolved(library, **spec):
    return resolve(Spec(**spec), summarise(library))


def finish(run):
    while not run.done:
        run.advance()
    return run


def finished(library, **spec):
    return finish(Run(library, resolved(library, **spec)))


def q_entries(run, library):
    table = QTable.from_checkpoint(run.checkpoint())
    return list(table.entries(library.models))


def names(recipe):
    return [member.model for member in recipe.members]


def apply(recipe, library):
    return recipe.combine(dict(zip(library.models, library.predictions, strict=True)))


def findings_of(holder):
    """The findings of a result or a report, without their wording."""
    return [(finding.code, finding.models, finding.blocking) for finding in holder.findings]
