"""Growing a library as the service does, but with no database."""

from dataclasses import dataclass
from datetime import datetime

from qprune.engine.summary import summarise
from qprune.formats.assembly.library import Reading
from qprune.formats.growth import Growth
from qprune.formats.options import Options
from qprune.formats.pipeline import read_values
from qprune.formats.row_keys import pack_keys
from qprune.formats.tables.caps import NO_CAPS
from qprune.resources import Batch, Dataset
from qprune.store.records import StoredDataset
from qprune.store.revisions import read_parent, revise
from qprune.store.serialization import Contents, Manifest, to_blocks
from tests.store.samples import whole


@dataclass(kw_only=True)
class Grown(Reading):
    stored: StoredDataset


def _stored(manifest, summary, report, options, batches, contents):
    numbered = [batch.model_copy(update={"id": str(i)}) for i, batch in enumerate(batches)]
    fields = {"id": "", "name": None, "created_at": datetime.min, "batches": numbered}
    dataset = Dataset(**dict(summary), **fields, report=report, options=options)
    return StoredDataset(dataset, manifest, {str(i): own for i, own in enumerate(contents)})


def grown(parent, adds, predictions, labels=None, caps=NO_CAPS, **options):
    """A reading with more models or rows, from a mapping or from files."""
    if isinstance(parent, Grown):
        source = parent.stored
    else:
        library = parent.library
        own = Contents(rows=library.rows, blocks=to_blocks(library, pack_keys(parent.roles)))
        batch = Batch(id="", rows=own.rows, added=False, created_at=datetime.min)
        described = summarise(library), parent.report, parent.options
        source = _stored(Manifest.of(library), *described, [batch], [own])
    base = read_parent(source, None, with_sample=adds == "models")
    growth = Growth(adds, base, Options(**options))
    revision = read_values(predictions, labels, growth.options, caps, growth.read)
    new = revise(source, growth.base, revision, None, caps)
    child = _stored(new.manifest, new.summary, new.report, new.options, new.batches, new.contents)
    return Grown(whole(child, None), child.dataset.report, child.dataset.options, stored=child)
