// A project's batches: what is known of each, their table, and the form that adds one.

import { el, field, fill, records } from "./dom.js";
import { count, score, when } from "./format.js";

export const batchName = ({ number }) => (number ? `Batch ${number}` : "Dropped batch");

/** Oldest first. Those that the dataset still has get the `number` that findings call them by. */
export function batchesOf(trackRecord, dataset, jobs) {
  const known = new Map(trackRecord.map((entry) => [entry.batch_id, entry]));
  for (const [at, batch] of (dataset?.batches ?? []).entries()) {
    const canGo = dataset.batches.length > 1;
    known.set(batch.id, { ...batch, ...known.get(batch.id), number: at + 1, canGo });
  }
  // A batch has the id of the dataset that it made, on which its job ran.
  const isHeld = (id) => Boolean(jobs.findLast((job) => job.dataset_id === id)?.held);
  return [...known]
    .sort(([, one], [, other]) => new Date(one.created_at) - new Date(other.created_at))
    .map(([id, batch], at) => ({ ...batch, id, position: at + 1, held: isHeld(id) }));
}

export function batchTable(batches, takeBack) {
  const metrics = new Set(batches.map(({ metric }) => metric).filter(Boolean));
  const scores = (heading, name) => {
    const cell = (batch) =>
      batch.metric && [el("span.unit.muted", `${heading} `), score(batch[name])];
    return metrics.size > 0 && [heading, cell, "number"];
  };
  const title = (batch) => [batchName(batch), batch.added === false && el("span.muted", " upload")];
  const state = ({ held, used }) => [
    held && el("span.badge.warned", "held"),
    !used && [" ", el("span.badge", "left out")],
  ];
  const remove = (batch) => {
    const label = `Take back batch ${batch.number}`;
    const does = { "aria-label": label, onclick: () => takeBack(batch) };
    return batch.canGo && el("button.small", does, "Take back");
  };
  const columns = [
    ["Batch", title, "name"],
    batches.some(({ held, used }) => held || !used) && ["State", state, "status"],
    ["Added", ({ created_at: time }) => when(time), "time"],
    ["Rows", ({ rows }) => [count(rows), el("span.unit.muted", " rows")], "number"],
    metrics.size > 1 && ["Metric", ({ metric }) => metric],
    scores("Deployed", "score"),
    scores("Expected", "expected"),
    scores("Best single", "best_single_score"),
    ["", remove, "action"],
  ];
  const list = records("Batches", columns, batches.toReversed());
  list.classList.replace("tall", "batches");
  return list;
}

/** `send` takes the request's body, and resolves to whether the batch was stored. */
export function batchForm(send) {
  const predictions = el("input", { type: "file", multiple: true, required: true });
  const labels = el("input", { type: "file" });
  const add = el("button", "Add batch");

  async function onsubmit(event) {
    event.preventDefault();
    // Not `disabled`, which would drop the keyboard's focus.
    if (add.ariaDisabled) return;
    const body = new FormData();
    for (const file of predictions.files) body.append("predictions", file);
    for (const file of labels.files) body.append("labels", file);
    fill(add, "Adding…").ariaDisabled = "true";
    if (await send(body)) event.target.reset();
    fill(add, "Add batch").ariaDisabled = null;
  }

  return el(
    "form.row.add-batch",
    { onsubmit },
    field("Predictions for new rows", predictions),
    field("Labels, if in a file of their own", labels),
    add,
  );
}
