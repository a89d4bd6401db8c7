"""The dataset that a revision makes of its parent. It loads only the batches that change."""

import math
from collections import Counter
from dataclasses import replace
from graphlib import TopologicalSorter

import numpy as np

from qprune.engine.arrays import Bools, stored
from qprune.engine.batches import is_worth_storing, profile, review
from qprune.engine.comparison import comparable_losses
from qprune.engine.findings import Finding
from qprune.engine.library import Library
from qprune.engine.summary import COMPARABLE, Summary, describe, from_means, summarise
from qprune.errors import InputError
from qprune.formats.assembly.library import Reading
from qprune.formats.assembly.plan import Plan, scale_options
from qprune.formats.assembly.scales import values_of
from qprune.formats.assembly.warnings import find_findings
from qprune.formats.growth.parent import GROWN, Parent, Revision
from qprune.formats.options import Options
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

_NO_MODEL_LEFT = (
    "`retire_models` would leave a batch with no model. Take that batch back, or set `keep_rows`."
)


def first_dataset(reading: Reading) -> NewDataset:
    """An upload. A large one is profiled while it is in memory, so that new rows never load it."""
    library, options, profiled = reading.library, reading.options, None
    summary = summarise(library)
    if is_worth_storing(library):
        own, alone = Contents(rows=library.rows, blocks=[]), find_findings(library)
        own = _as_uploaded(own, library, options, reading.report.findings, alone)
        profiled = _profiled(own, library, summary, alone, float(library.row_weights.sum()))
    report, settled = reading.report.model_dump(mode="json"), options.model_dump(mode="json")
    keys = pack_keys(reading.roles)
    return NewDataset(library, summary, report, settled, options.name, keys, profiled)


def read_parent(source: StoredDataset, read: Read, *, with_sample: bool = False) -> Parent:
    """All that reading a change needs. Only added models need any predictions: a sample."""
    batches = source.matrix.batches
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
    if not all(own.last("predictions") for own in contents):
        raise InputError(_NO_MODEL_LEFT)
    caps.check("models", len(library.models), GROWN)
    caps.check("rows", library.rows, GROWN)
    caps.check("cells", math.prod(Matrix(library.models, contents).layout[1]), GROWN)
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
    options = revision.options.model_copy(update=scale_options(scales) if scales else {})
    return NewDataset(
        library,
        _summary(library, contents),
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
            own = _with_models(own, revision, rows, is_fed=source.manifest.get("fed", False))
            own = own.without(joining).model_copy(update={"backfilled": own.backfilled + joining})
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
            backfilled=joining,
            blocks=to_blocks(replace(new, models=revision.senders), pack_keys(revision.roles)),
            values=values_of(revision.plan.scales) if library.classes else None,
            scales=revision.plan.scales,
            findings=revision.report.findings,
        )
        batches.append(NewBatch.of_new_rows(own, added=True))
    return batches


def _as_uploaded(
    own: Contents, library: Library, options: Options, findings: list[Finding], alone: list[Finding]
) -> Contents:
    """An upload's one batch. The findings about its values, `alone`, are the review's to make."""
    codes, messages = {f.code for f in alone}, {f.message for f in alone}
    findings = [f for f in findings if f.code not in codes and f.message not in messages]
    scales = Plan.of(library, library.models, options).scales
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


def _narrowed(own: Contents, kept: Bools) -> Contents:
    blocks = [block.narrowed(kept) for block in own.blocks]
    return own.model_copy(update={"rows": int(kept.sum()), "blocks": blocks, "profile": None})


def _loaded(outline: Library, batches: list[Contents], read: Read) -> Library:
    matrix = Matrix(outline.models, batches)
    return matrix.into(outline, in_memory(matrix.size, matrix.parts(read)))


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
        is_squared = "rmse" in scores
        total = weight * np.array(shares or 1) * np.array(of) ** (2 if is_squared else 1)
        # Counts are whole, so that models which are right equally often stay tied.
        is_count = metric == "accuracy" and batch.weights is None
        sums[metric] = (total.round() if is_count else total).tolist()
    made = {"profile": profile(batch, alone), "weight": weight, "sums": sums}
    return own.model_copy(update=made | {"shares": shares, "counts": counts})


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
