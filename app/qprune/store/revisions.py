"""The dataset that a revision makes of its parent. It loads only the batches that change."""

import math
from collections import Counter
from dataclasses import replace
from graphlib import TopologicalSorter

import numpy as np

from qprune.engine.arrays import Floats, stored
from qprune.engine.batches import profile, review
from qprune.engine.library import Library
from qprune.engine.summary import describe, upload_scores
from qprune.formats.assembly.plan import scale_options
from qprune.formats.assembly.scales import values_of
from qprune.formats.assembly.warnings import find_findings
from qprune.formats.growth.parent import GROWN, Parent, Revision
from qprune.formats.row_keys import pack_keys
from qprune.formats.tables.caps import NO_CAPS, Caps
from qprune.store.records import NewBatch, NewDataset, StoredDataset
from qprune.store.serialization import (
    Block,
    Contents,
    Matrix,
    Read,
    in_memory,
    read_keys,
    to_blocks,
)


def read_parent(source: StoredDataset, read: Read) -> Parent:
    """All that reading a change needs, which the predictions are not."""
    batches = source.matrix.batches
    keys, sizes = [read_keys(batch, read) for batch in batches], [batch.rows for batch in batches]
    return Parent(source.outline(read), keys, sizes, source.dataset.options)


def revise(
    source: StoredDataset, parent: Parent, revision: Revision, read: Read, caps: Caps
) -> NewDataset:
    """Apply a revision. `keep_rows` waits while only the oldest rows expose a fault in the rest."""
    new = _reviewed(source, parent, revision, read, caps)
    if (whole := revision.untrimmed) is None:
        return new
    verdicts = {batch.id: batch for batch, _ in _reviewed(source, parent, whole, read).batches}
    pairs = [(batch, verdicts[batch.id]) for batch, _ in new.batches if batch.used]
    if all(before.used and {*before.distrusted} <= {*now.distrusted} for now, before in pairs):
        return new
    whole.report.note("The option `keep_rows` was not applied, as it would have hidden a fault.")
    return _reviewed(source, parent, whole, read, caps)


def _reviewed(
    source: StoredDataset, parent: Parent, revision: Revision, read: Read, caps: Caps = NO_CAPS
) -> NewDataset:
    """Profile the batches that a revision touches, and review them all."""
    batches = _revised_batches(source, parent, revision, read)
    library, contents = revision.library, [own for _, own in batches]
    caps.check("models", len(library.models), GROWN)
    caps.check("rows", library.rows, GROWN)
    caps.check("cells", math.prod(Matrix(library.models, contents).layout[1]), GROWN)
    kinds = {own.values for own in contents}
    library = replace(library, values=kinds.pop() if len(kinds) == 1 else "probabilities")
    start = 0
    for i, own in enumerate(contents):
        if own.profile is None or library.values != parent.library.values:
            rows = library.take(np.arange(start, start + own.rows))
            contents[i] = _profiled(own, _loaded(rows, own, read))
        start += own.rows

    backfilled = Counter(model for own in contents for model in own.backfilled)
    verdict = review([own.profile for own in contents if own.profile], backfilled)
    benched = frozenset(verdict.benched)
    for model in TopologicalSorter(library.requires).static_order():
        if benched.intersection(library.requires.get(model, ())):
            benched |= {model}
    library = replace(library, withheld=library.withheld | benched, benched=benched)
    of_files = [*(found for own in contents for found in own.findings), *revision.report.findings]
    findings = [*{found.message: found for found in of_files}.values(), *verdict.findings]
    scales = contents[-1].scales  # New rows are read as the newest batch was.
    options = revision.options.model_copy(update=scale_options(scales) if scales else {})
    return NewDataset(
        library,
        describe(library, _scores(contents)),
        revision.report.model_copy(update={"findings": findings}).model_dump(mode="json"),
        options.model_dump(mode="json"),
        options.name,
        parent=source,
        batches=[
            NewBatch(batch.model_copy(update={"used": used, "distrusted": list(models)}), own)
            for (batch, _), own, used, models in zip(
                batches, contents, verdict.used, verdict.distrusted, strict=True
            )
        ],
        is_newer=not revision.models,
    )


def _revised_batches(
    source: StoredDataset, parent: Parent, revision: Revision, read: Read
) -> list[NewBatch]:
    """One that has changed has no profile."""
    library, batches, end = revision.library, [], 0
    for number, batch in enumerate(source.dataset.batches):
        if not (kept := revision.kept[parent.rows_of(number)]).any():
            continue
        own, count = source.contents[batch.id], int(kept.sum())
        rows, end = slice(end, end + count), end + count
        if own.profile is None:
            own = _as_uploaded(source, parent, read)
        if count < own.rows:
            blocks = [block.narrowed(kept) for block in own.blocks]
            own = own.model_copy(update={"rows": count, "blocks": blocks, "profile": None})
        if revision.models or library.models != parent.library.models:
            own = _with_models(own, revision, rows, is_fed=source.manifest.get("fed", False))
        if number == revision.corrected:
            own = own.with_blocks([Block.of("labels", library.labels[rows])], library.models)
            findings = [*own.findings, *revision.report.findings]
            own = own.model_copy(update={"findings": findings, "profile": None})
            batch = batch.model_copy(update={"corrections": batch.corrections + 1})
        batches.append(NewBatch(batch.model_copy(update={"rows": count}), own))
    if end < library.rows:
        assert revision.added is not None
        new = library.take(np.arange(end, library.rows))
        new = replace(new, predictions=revision.added, groups=None, times=None, known_at=None)
        own = Contents(
            rows=new.rows,
            blocks=to_blocks(new, pack_keys(revision.roles)),
            values=values_of(revision.plan.scales) if library.classes else None,
            scales=revision.plan.scales,
            findings=revision.report.findings,
        )
        batches.append(NewBatch.of_new_rows(own, added=True))
    return batches


def _as_uploaded(source: StoredDataset, parent: Parent, read: Read) -> Contents:
    """The one batch of a dataset that has never grown, with what the dataset knows of it."""
    (own,), library, findings = source.contents.values(), parent.library, source.dataset.findings
    if findings:  # Those about values are the review's to make, from now on.
        of_values = find_findings(_loaded(library, own, read))
        codes, messages = {f.code for f in of_values}, {f.message for f in of_values}
        findings = [f for f in findings if f.code not in codes and f.message not in messages]
    scales = parent.plan.scales
    return own.model_copy(update={"values": library.values, "scales": scales, "findings": findings})


def _with_models(own: Contents, revision: Revision, rows: slice, *, is_fed: bool) -> Contents:
    """A batch with the models that were added, and without those that were retired."""
    models, blocks = set(revision.library.models), []
    staying = models.difference(revision.models)
    scales = {model: scale for model, scale in own.scales.items() if model in staying}
    findings = [f for f in own.findings if not f.models or staying.intersection(f.models)]
    backfilled = [model for model in own.backfilled if model in staying]
    if revision.models:
        assert revision.added is not None
        blocks.append(Block.of("predictions", stored(revision.added)[:, rows], revision.models))
        own_rows = np.arange(rows.start, rows.stop)
        if keys := pack_keys({role: c.take(own_rows) for role, c in revision.roles.items()}):
            blocks.append(Block.of("keys", np.frombuffer(keys, np.uint8)))
        scales |= revision.plan.scales
        findings += revision.report.findings
        backfilled += revision.models if is_fed else []
    # An upload that had grown before it had batches may mix scales within a model.
    values = values_of(scales) if own.values == values_of(own.scales) and scales else own.values
    changes = {"scales": scales, "values": values, "findings": findings, "backfilled": backfilled}
    return own.with_blocks(blocks, models).model_copy(update=changes | {"profile": None})


def _loaded(outline: Library, own: Contents, read: Read) -> Library:
    matrix = Matrix(outline.models, [own])
    return matrix.into(outline, in_memory(matrix.size, matrix.parts(read)))


def _profiled(own: Contents, batch: Library) -> Contents:
    if not (weight := float(batch.row_weights.sum())):
        batch = replace(batch, weights=None)
    sums = {}
    scores = upload_scores(batch, range(len(batch.models)), [np.arange(batch.rows)])
    for metric, of in scores.items():
        total = weight * of[:, 0] ** (2 if metric == "rmse" else 1)
        # Counts are whole, so that models which are right equally often stay tied.
        is_count = metric == "accuracy" and batch.weights is None
        sums[metric] = (total.round() if is_count else total).tolist()
    made = profile(batch, find_findings(batch))
    return own.model_copy(update={"profile": made, "weight": weight, "sums": sums})


def _scores(contents: list[Contents]) -> dict[str, Floats]:
    weight = sum(own.weight for own in contents)
    means = {m: np.sum([own.sums[m] for own in contents], 0) / weight for m in contents[0].sums}
    return {metric: np.sqrt(mean) if metric == "rmse" else mean for metric, mean in means.items()}
