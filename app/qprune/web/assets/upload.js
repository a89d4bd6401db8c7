// Takes files and shows how they would be read. Nothing is stored until the job starts.

import { call } from "./api.js";
import { columnsTable } from "./columns.js";
import { card, clickEnded, el, failure, fill } from "./dom.js";
import { fileList } from "./file-list.js";
import { modelsTable } from "./models.js";
import { readingOptions } from "./reading-options.js";
import { readingSummary } from "./reading.js";
import { dropped, versionOf } from "./sources.js";
import { protectNames } from "./words.js";

const NOTHING = { dataset: null, error: null, columns: [], models: [] };
const CHANGED =
  "The files have changed on disk, so they were read again. Check them, then press Start again.";
const UNSEEN = "The files have only now been read. Check them, then press Start again.";

/**
 * Reads the files whenever they or the options change, and then calls `show` with whether there
 * are any, the dataset that they would make and its name. `submit` is for `limitsForm`, and
 * `skip` takes the keyboard there.
 */
export function uploadForm(show, skip) {
  const hint = "Drop files or folders here, or click to choose";
  const skipButton = () => el("button.small.skip", { onclick: skip }, "Skip to the limits");
  const shortcut = skipButton();
  const predictions = fileList({ title: "Predictions", hint, many: true, changed, shortcut });
  const labelsHint = "Only if the predictions do not hold them";
  const labels = fileList({ title: "Labels", hint: labelsHint, many: false, changed: read });
  const options = readingOptions(read);
  const columns = columnsTable(read);
  const models = modelsTable({ canSetCosts: true });
  const progress = el("progress.reading", { "aria-label": "Reading the files", hidden: true });
  const summary = el("div.stack", { "aria-live": "polite" });
  const again = el("button.small.again", { onclick: read }, "Read again");
  const parts = [progress, skipButton(), again, summary, options.node, columns.node, models.node];
  const reading = card("How it was read", parts);
  let latest = new AbortController();
  let pending = null;
  let shown = NOTHING;
  let isReplaced = false;

  reading.hidden = shortcut.hidden = true;
  reading.classList.add("reading");

  /** Call it whenever the form is put on the page. `signal` aborts when the page is left. */
  function enter(signal) {
    for (const type of ["dragover", "drop"]) addEventListener(type, takeStrayFiles, { signal });
    read();
  }

  /** Files that miss both zones are taken for predictions. */
  function takeStrayFiles(event) {
    if (event.defaultPrevented || !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (event.type === "drop") predictions.add(dropped(event.dataTransfer));
  }

  function changed(isReplacement) {
    isReplaced = isReplacement;
    read();
  }

  async function openFiles() {
    const files = { predictions: await predictions.open(), labels: await labels.open() };
    return { files, version: Object.values(files).map(versionOf).join() };
  }

  function chosenOptions() {
    const [first, ...others] = predictions.names();
    const name = others.length ? `${first} and ${others.length} more` : first;
    const [given, roles] = [options.values(), columns.options()];
    for (const [key, value] of Object.entries(roles)) {
      if (Array.isArray(value)) roles[key] = value.concat(given[key] ?? []);
    }
    return { name, ...given, ...roles };
  }

  async function preview(mine) {
    const { files, version } = await openFiles();
    protectNames(Object.values(files).flatMap((own) => own.map(({ path }) => path)));
    const given = chosenOptions();
    const body = formOf(files, { options: given });
    try {
      const answer = await call("datasets/preview", { method: "POST", body, signal: mine });
      mine.throwIfAborted();
      if (columns.forgetAbsent(answer.columns)) return preview(mine);
      return { ...answer, version, given };
    } catch (error) {
      // To the browser, a file that changes while it is sent looks like a failed connection.
      if (error.status === 0 && (await openFiles()).version !== version) return preview(mine);
      throw error;
    }
  }

  function read() {
    latest.abort();
    latest = new AbortController();
    pending = readAndShow(latest.signal);
  }

  async function readAndShow(mine) {
    const hasFiles = predictions.names().length > 0;
    protectNames([...predictions.names(), ...labels.names()]);
    let next = NOTHING;
    if (hasFiles) {
      reading.hidden = progress.hidden = false;
      reading.ariaBusy = true;
      next = await preview(mine).catch((error) => ({ ...NOTHING, error: error.message }));
    } else {
      columns.clear();
      options.clear();
    }
    await clickEnded();
    if (mine.aborted) return;
    shown = next;
    const { dataset, error } = next;
    protectNames([...next.models, ...next.columns.map(({ name }) => name)]);
    reading.hidden = shortcut.hidden = !hasFiles;
    reading.ariaBusy = false;
    progress.hidden = true;
    fill(summary, error && failure(error), dataset && readingSummary(dataset));
    if (error) options.revealFor(error);
    columns.show(next.columns, Boolean(error));
    const onlyNames = { models: next.models.map((name) => ({ name })) };
    models.show(dataset ? { ...dataset, options: next.given } : onlyNames, isReplaced);
    if (dataset) isReplaced = false;
    show(hasFiles, dataset, next.given?.name);
  }

  /** Waits for the reading of the latest change, and throws unless it gave a dataset. */
  async function ready() {
    // It may have failed for a reason that has passed.
    if (progress.hidden && !shown.dataset) read();
    for (let awaited = null; awaited !== pending; ) await (awaited = pending);
    if (!shown.dataset) throw new Error("The files cannot be used yet. See How it was read.");
  }

  /** The files, if they are still those whose reading is on the page. */
  async function unchangedFiles() {
    const now = await openFiles().catch(() => null);
    if (now?.version === shown.version) return now;
    read();
    await ready();
    throw new Error(CHANGED);
  }

  async function submit(specOf, post) {
    const seen = shown.version;
    await ready();
    if (shown.version !== seen) throw new Error(UNSEEN);
    const { files, version } = await unchangedFiles();
    const given = chosenOptions();
    const fields = {
      options: { ...given, costs: { ...given.costs, ...models.costs() } },
      job: { ...specOf(), ...models.uses() },
    };
    try {
      return await post(formOf(files, fields), JSON.stringify([version, fields]));
    } catch (error) {
      if (error.status === 0) await unchangedFiles();
      throw error;
    }
  }

  const zones = el("div.columns", predictions.node, labels.node);
  return { files: card("Files", zones), reading, submit, enter, uncosted: models.uncosted };
}

function formOf(files, fields) {
  const form = new FormData();
  for (const [name, own] of Object.entries(files)) {
    for (const { path, file } of own) form.append(name, file, path);
  }
  for (const [name, value] of Object.entries(fields)) form.append(name, JSON.stringify(value));
  return form;
}
