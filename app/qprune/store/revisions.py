"""The dataset that a revision makes of its parent. It loads only the batches that change."""

import math
from collections import Counter
from dataclasses import replace
from datetime import datetime
from graphlib import TopologicalSorter

import numpy as np

from qprune.engine.arrays import Bools, stored
from qprune.engine.batches.profiles import is_worth_storing, profile
from qprune.engine.batches.reviews import review
from qprune.engine.comparison import comparable_losses
from qprune.engine.findings import Finding
from qprune.engine.library import Library
from qprune.engine.summary import COMPARABLE, Summary, describe, from_means, summarise
from qprune.errors import InputError
from qprune.formats.assembly.library import Reading
from qprune.formats.assembly.plan import Plan, values_of
from qprune.formats.assembly.stored_options import usual_and_exceptions
from qprune.formats.assembly.warnings import find_findings
from qprune.formats.growth.parent import GROWN, Parent, Revision
from qprune.formats.options import Options
from qprune.formats.row_keys import pack_keys
from qprune.formats.tables.caps import NO_CAPS, Caps
from qprune.resources import Batch
from qprune.store.records import NewDataset, StoredDataset
from qprune.store.serialization import (
    Block,
    Contents,
    Manifest,
    Matrix,
    Read,
    in_memory,
    read_keys,
    to_blocks,
)

_NO_MODEL_LEFT = (
    "`retire_models` would leave a batch with no model. Take that batch back, or set `keep_rows`."
)


def first_dataset(reading: Reading) -> NewDataset:
    """An upload. A large one is profiled while it is in memory, so that new rows never load it."""
    library, options, summary = reading.library, reading.options, summarise(reading.library)
    own = Contents(rows=library.rows, blocks=to_blocks(library, pack_keys(reading.roles)))
    if is_worth_storing(library):
        alone = find_findings(library)
        own = _as_uploaded(own, library, options, reading.report.findings, alone)
        own = _profiled(own, library, summary, alone, float(library.row_weights.sum()))
    report, settled = reading.report.model_dump(mode="json"), options.model_dump(mode="json")
    batch = Batch(id="", rows=own.rows, added=False, created_at=datetime.min)
    return NewDataset(Manifest.of(library), summary, report, settled, [batch], [own])


def read_parent(source: StoredDataset, read: Read, *, with_sample: bool = False) -> Parent:
    """All that reading a change needs. Only added models need any predictions: a sample."""
    batches = list(source.contents.values())
    keys, sizes = [read_keys(batch, read) for batch in batches], [batch.rows for batch in batches]
    parent = Parent(source.outline(read), keys, sizes, source.dataset.options)
    if not with_sample:
        return parent
    masks = np.split(parent.sampled, np.cumsum(sizes)[:-1])
    some = [_narrowed(own, kept) for own, kept in zip(batches, masks, strict=True) if kept.any()]
    outline = parent.library.take(np.flatnonzero(parent.sampled))
    return replace(parent, sample=_loaded(outline, some, read))


def revise(
    source: StoredDataset, parent: Parent, revision: Revision, read: Read, caps: Caps
) -> NewDataset:
    """Apply a revision. `keep_rows` waits while only the oldest rows expose a fault in the rest."""
    new = _reviewed(source, parent, revision, read, caps)
    if (whole := revision.untrimmed) is None:
        return new
    verdicts = {batch.id: batch for batch in _reviewed(source, parent, whole, read).batches}
    pairs = [(batch, verdicts[batch.id]) for batch in new.batches if batch.used]
    if all(before.used and {*before.distrusted} <= {*now.distrusted} for now, before in pairs):
        return new
    whole.report.note("The option `keep_rows` was not applied, as it would have hidden a fault.")
    return _reviewed(source, parent, whole, read, caps)


def _reviewed(
    source: StoredDataset, parent: Parent, revision: Revision, read: Read, caps: Caps = NO_CAPS
) -> NewDataset:
    """Profile the batches that a revision touches, and review them all."""
    batches, contents = _revised_batches(source, parent, revision, read)
    library = revision.library
    if not all(own.block("predictions") for own in contents):
        raise InputError(_NO_MODEL_LEFT)
    caps.check("models", len(library.models), GROWN)
    caps.check("rows", library.rows, GROWN)
    caps.check("cells", math.prod(Matrix(library.models, contents).shape), GROWN)
    kinds = {own.values for own in contents}
    library = replace(library, values=kinds.pop() if len(kinds) == 1 else "probabilities")
    start = 0
    for i, own in enumerate(contents):
        if own.profile is None or library.values != parent.library.values:
            rows = library.take(np.arange(start, start + own.rows))
            batch = _loaded(rows, [own], read)
            if not batch.row_weights.any():
                batch = replace(batch, weights=None)
            if batch.present is not None and not (batch.present @ batch.row_weights).any():
                raise InputError(_NO_MODEL_LEFT)
            weight = float(rows.row_weights.sum())
            contents[i] = _profiled(own, batch, summarise(batch), find_findings(batch), weight)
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
    # A model's new rows are read as its newest were.
    scales = {model: scale for own in contents for model, scale in own.scales.items()}
    options = revision.options.changed(**usual_and_exceptions("values", scales) if scales else {})
    for judged, used, models in zip(batches, verdict.used, verdict.distrusted, strict=True):
        judged.used, judged.distrusted = used, list(models)
    return NewDataset(
        Manifest.of(library, grown=True, fed=source.manifest.fed or batches[-1].added),
        _summary(library, contents),
        revision.report.model_copy(update={"findings": findings}).model_dump(mode="json"),
        options.model_dump(mode="json"),
        batches,
        contents,
        parent=source,
        is_newer=not revision.models,
    )


def _revised_batches(
    source: StoredDataset, parent: Parent, revision: Revision, read: Read
) -> tuple[list[Batch], list[Contents]]:
    """One that has changed has no profile."""
    library, batches, contents, end = revision.library, [], [], 0
    joining = [model for model in revision.senders if model not in parent.library.models]
    for number, batch in enumerate(source.dataset.batches):
        if not (kept := revision.kept[parent.rows_of(number)]).any():
            continue
        own, count = source.contents[batch.id], int(kept.sum())
        rows, end = slice(end, end + count), end + count
        if own.profile is None:
            found = source.dataset.findings
            alone = find_findings(_loaded(parent.library, [own], read)) if found else []
            own = _as_uploaded(own, parent.library, parent.options, found, alone)
        if count < own.rows:
            own = _narrowed(own, kept)
        if revision.models or library.models != parent.library.models:
            own = _with_models(own, revision, rows, joining, is_fed=source.manifest.fed)
        batches.append(batch.model_copy(update={"rows": count}))
        if number == revision.corrected:
            own = own.with_blocks([Block.of("labels", library.labels[rows])], library.models)
            own.findings = [*own.findings, *revision.report.findings]
            batches[-1].corrections += 1
        contents.append(own)
    if end < library.rows:
        assert revision.added is not None
        new = library.take(np.arange(end, library.rows))
        new = replace(new, predictions=revision.added, groups=None, times=None, known_at=None)
        own = Contents(
            rows=new.rows,
            backfilled=joining,
            blocks=to_blocks(replace(new, models=revision.senders), pack_keys(revision.roles)),
            values=values_of(revision.scales) if library.classes else None,
            scales=revision.scales,
            findings=revision.report.findings,
        )
        batches.append(Batch(id="", rows=own.rows, added=True, created_at=datetime.min))
        contents.append(own)
    return batches, contents


def _as_uploaded(
    own: Contents, library: Library, options: Options, findings: list[Finding], alone: list[Finding]
) -> Contents:
    """An upload's one batch. The findings about its values, `alone`, are the review's to make."""
    codes, messages = {f.code for f in alone}, {f.message for f in alone}
    findings = [f for f in findings if f.code not in codes and f.message not in messages]
    scales = Plan.of(library, library.models, options).scales
    return own.but(values=library.values, scales=scales, findings=findings)


def _with_models(
    own: Contents, revision: Revision, rows: slice, joining: list[str], *, is_fed: bool
) -> Contents:
    """A batch with the added models and without the retired. The `joining` have gaps in it."""
    staying, blocks = set(revision.library.models).difference(revision.models), []
    scales = {model: scale for model, scale in own.scales.items() if model in staying}
    findings = [f for f in own.findings if not f.models or staying.intersection(f.models)]
    backfilled = [model for model in own.backfilled if model in staying] + joining
    if revision.models:
        assert revision.added is not None
        blocks.append(Block.of("predictions", stored(revision.added)[:, rows], revision.models))
        own_rows = np.arange(rows.start, rows.stop)
        if keys := pack_keys({role: c.take(own_rows) for role, c in revision.roles.items()}):
            blocks.append(Block.of("keys", np.frombuffer(keys, np.uint8)))
        scales |= revision.scales
        findings += revision.report.findings
        backfilled += revision.models if is_fed else []
    # An upload that had grown before it had batches may mix scales within a model.
    values = values_of(scales) if own.values == values_of(own.scales) and scales else own.values
    own = own.but(scales=scales, values=values, findings=findings, backfilled=backfilled)
    return own.with_blocks(blocks, staying.difference(joining))


def _narrowed(own: Contents, kept: Bools) -> Contents:
    blocks = [block.narrowed(kept) for block in own.blocks]
    return own.but(rows=int(kept.sum()), blocks=blocks, profile=None)


def _loaded(outline: Library, batches: list[Contents], read: Read) -> Library:
    matrix = Matrix(outline.models, batches)
    return matrix.into(outline, in_memory(matrix.nbytes, matrix.parts(read)))


def _profiled(
    own: Contents, batch: Library, summary: Summary, alone: list[Finding], weight: float
) -> Contents:
    scores = {m: [model.scores[m] for model in summary.models] for m in summary.models[0].scores}
    shares, counts, sums = [], [], {}
    if (present := batch.present) is not None:
        shares = (present @ batch.row_weights / batch.row_weights.sum()).tolist()
        counts = present.sum(1).tolist()
        scores[COMPARABLE] = [model.comparable_loss or 0 for model in summary.models]
    for metric, of in scores.items():
        total = weight * np.array(shares or 1) * np.array(of) ** (2 if "rmse" in scores else 1)
        # Counts are whole, so that models which are right equally often stay tied.
        is_count = metric == "accuracy" and batch.weights is None
        sums[metric] = (total.round() if is_count else total).tolist()
    return own.but(
        profile=profile(batch, alone), weight=weight, sums=sums, shares=shares, counts=counts
    )


def _summary(library: Library, contents: list[Contents]) -> Summary:
    models, weights = len(library.models), np.array([own.weight for own in contents])
    shares = np.transpose([own.shares or np.ones(models) for own in contents])
    held = np.where((held := shares @ weights) > 0, held, np.nan)
    metrics = [metric for metric in contents[0].sums if metric != COMPARABLE]
    means = {m: np.sum([own.sums[m] for own in contents], 0) / held for m in metrics}
    if not any(own.counts for own in contents):
        return describe(library, from_means(means))
    # Models are compared within each batch, and then by the batches that they have in common.
    losses = np.transpose([own.sums.get(COMPARABLE, own.sums[metrics[0]]) for own in contents])
    losses = losses / (shares * weights).clip(1e-300)
    if metrics[0] == "accuracy":
        losses = np.where([COMPARABLE in own.sums for own in contents], losses, 1 - losses).clip(0)
    means[COMPARABLE] = comparable_losses(losses, shares, weights * library.rows / weights.sum())
    counts = np.sum([own.counts or [own.rows] * models for own in contents], 0)
    return describe(library, from_means(means), counts / library.rows)
