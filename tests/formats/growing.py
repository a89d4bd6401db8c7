"""Growing a library as the service does, but with no database."""

from dataclasses import dataclass
from datetime import datetime

from qprune.engine.summary import summarise
from qprune.formats.assembly.library import Reading
from qprune.formats.growth import Growth
from qprune.formats.options import Options
from qprune.formats.pipeline import read_files, read_values
from qprune.formats.row_keys import pack_keys
from qprune.formats.tables.caps import NO_CAPS
from qprune.resources import Dataset
from qprune.store.records import NewBatch, StoredDataset
from qprune.store.revisions import read_parent, revise
from qprune.store.serialization import Contents, to_blocks, to_manifest
from tests.store.samples import whole


@dataclass(kw_only=True)
class Grown(Reading):
    stored: StoredDataset


def _stored(library, summary, report, options, batches, grown):
    numbered = [batch.model_copy(update={"id": str(i)}) for i, (batch, _) in enumerate(batches)]
    fields = {"id": "", "name": None, "created_at": datetime.min, "batches": numbered}
    dataset = Dataset(**dict(summary), **fields, report=report, options=options)
    contents = {str(i): own for i, (_, own) in enumerate(batches)}
    return StoredDataset(dataset, to_manifest(library, grown=grown), contents)


def grown(parent, adds, predictions, labels=None, caps=NO_CAPS, **options):
    """A reading with more models or rows, from a mapping or from files."""
    if isinstance(parent, Grown):
        source = parent.stored
    else:
        library = parent.library
        own = Contents(rows=library.rows, blocks=to_blocks(library, pack_keys(parent.roles)))
        batches = [NewBatch.of_new_rows(own, added=False)]
        source = _stored(library, summarise(library), parent.report, parent.options, batches, False)
    base = read_parent(source, None, with_sample=adds == "models")
    growth = Growth(adds, base, Options(**options))
    read = read_values if isinstance(predictions, dict) else read_files
    revision = read(predictions, labels, growth.options, caps, growth.read)
    new = revise(source, growth.base, revision, None, caps)
    child = _stored(new.library, new.summary, new.report, new.options, new.batches, True)
    return Grown(whole(child, None), child.dataset.report, child.dataset.options, stored=child)
