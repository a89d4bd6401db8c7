// The form that sets a job's limits and starts it.

import { call } from "./api.js";
import { card, el, failure, field, fill, option, prose } from "./dom.js";
import { keptSettings } from "./kept-settings.js";
import { filled, numberInput } from "./number-input.js";
import { operatingPoint } from "./operating-point.js";
import { firstOf } from "./reading.js";
import { CONTROLS } from "./words.js";

const PROJECT_NAME = {
  pattern: "[A-Za-z0-9][A-Za-z0-9._\\-]{0,99}",
  title: "Letters, digits, dots, dashes and underscores, beginning with a letter or a digit",
};
const PROJECT_NOTE =
  "The job is compared with the project's current ensemble, and its answer takes that place " +
  "unless it is held. Settings that you leave alone, the method too, come from the project.";
const MEAN_COST_NOTE = " For this method, `max_cost` limits the mean cost of a row.";
const ESTIMATE_NOTE =
  "It gives the score, and any coverage or recall, to expect on new rows. " +
  "By default only auto and cascade make one.";
const NO_ANSWER = " Press Start again. If the job did start, that opens it and starts no other.";

// `crypto.randomUUID` exists only over HTTPS and on localhost.
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * What was typed outlasts a new reading of the files, which arrives through `setDataset`.
 *
 * Start calls `submit(specOf, post)`, which adds the data to `specOf()` and returns what
 * `post(body, identity)` does. The identity is a text that is equal for equal bodies.
 * `earlier` is the spec of a job whose settings the form begins with. `uncosted()` names the models
 * that have no cost, and `started` is called once there is a job.
 */
export function limitsForm({ catalogue, submit, uncosted, started, earlier }) {
  const number = (name, placeholder, rules) => numberInput({ name, placeholder, ...rules });
  const maxCost = number("max_cost", "No limit");
  const name = el("input", { name: "name", maxlength: 1000 });
  const metric = el("select", { name: "metric", onchange: chooseMetric }, option("", "Default"));
  const answers = [option("", "Default"), option("true", "Yes"), option("false", "No")];
  const estimate = el("select", { onchange: () => (isEstimateChosen = true) }, answers);
  const methods = catalogue.methods.map((entry) => option(entry.name));
  const method = el("select", { name: "method", onchange: chooseMethod }, methods);
  const hints = { list: "projects", placeholder: "None", ...PROJECT_NAME };
  const project = el("input", { name: "project", oninput: describe, ...hints });
  const known = el("datalist", { id: "projects" });
  const [aboutMethod, aboutProject] = [el("p.muted.wide"), el("p.muted.wide", PROJECT_NOTE)];
  const point = operatingPoint(earlier?.operating_point);
  const kept = keptSettings(earlier);
  const [problem, cautions] = [el("div.stack"), el("div.stack", { role: "status" })];
  const progress = el("div.row.starting");
  const button = el("button.primary", "Start");
  const fields = el(
    "div.fields",
    field(CONTROLS.max_members, number("max_members", "No limit", { min: 1, whole: true })),
    field(CONTROLS.max_cost, maxCost),
    field(`${CONTROLS.time_limit}, seconds`, number("time_limit", "Default")),
    field(CONTROLS.seed, number("seed", "0", { whole: true })),
    field(CONTROLS.metric, metric),
    field(CONTROLS.method, method),
    aboutMethod,
    field("Held-out estimate", estimate),
    el("p.muted.wide", ESTIMATE_NOTE),
    field("Name", name),
    field(CONTROLS.project, project),
    aboutProject,
  );
  // A request that is sent again keeps its key, so a lost answer cannot lead to a second job.
  const keys = new Map();
  // The metric outlasts a reading that it does not fit, since the next may fit again.
  let wantedMetric = earlier?.metric ?? "";
  let isMethodChosen = Boolean(earlier);
  let isEstimateChosen = false;
  let isRead = false;

  function chooseMetric() {
    wantedMetric = metric.value;
  }

  function chooseMethod() {
    isMethodChosen = true;
    describe();
  }

  function describe() {
    const { description } = catalogue.methods.find((entry) => entry.name === method.value);
    fill(aboutMethod, prose(description + (method.value === "cascade" ? MEAN_COST_NOTE : "")));
    aboutProject.hidden = !project.value;
    kept.setMethod(method.value);
    // The earlier job's may have been no more than its method's default.
    const isAsEarlier = method.value === earlier?.method;
    if (!isEstimateChosen) estimate.value = isAsEarlier ? earlier.estimate : "";
  }

  /** Says where the job would not do what the form seems to ask. */
  function caution() {
    const free = maxCost.value ? uncosted() : [];
    const unfit = [wantedMetric !== metric.value && `The metric ${wantedMetric}`, point.unfit()];
    const texts = [
      free.length > 0 && `Models with no cost count as 1 against the limit: ${firstOf(free)}.`,
      ...unfit.map((what) => what && `${what} does not fit this task, so the default is used.`),
    ];
    fill(cautions, isRead && texts.map((text) => text && el("p.notice.warning", text)));
  }

  function setDataset(dataset, defaultName) {
    name.placeholder = defaultName ?? "";
    point.setDataset(dataset);
    isRead = Boolean(dataset);
    if (!dataset) return caution();
    const fitting = catalogue.metrics.filter((entry) => entry.tasks.includes(dataset.task));
    fill(metric, option("", "Default"), fitting.map((entry) => option(entry.name)));
    if (fitting.some((entry) => entry.name === wantedMetric)) metric.value = wantedMetric;
    caution();
    fill(problem);
  }

  function specOf() {
    const chosen = point.value();
    const spec = { ...kept.values(), name: name.placeholder || null, ...filled(fields) };
    if (estimate.value) spec.estimate = estimate.value === "true";
    if (spec.project && !isMethodChosen) delete spec.method;
    return chosen ? { ...spec, operating_point: chosen } : spec;
  }

  async function start(event) {
    event.preventDefault();
    const attempt = new AbortController();
    const { signal } = attempt;
    const cancelled = new Promise((_, reject) => (signal.onabort = () => reject(signal.reason)));
    const cancel = el("button", { type: "button", onclick: () => attempt.abort() }, "Cancel");
    const step = el("span.muted", { role: "status" }, "Reading the files…");
    let isSent = false;

    function post(body, identity) {
      signal.throwIfAborted();
      isSent = true;
      fill(step, "Sending the job…");
      if (!keys.has(identity)) keys.set(identity, newKey());
      const headers = { "Idempotency-Key": keys.get(identity) };
      return call("jobs", { method: "POST", body, headers, signal });
    }

    button.disabled = true;
    fill(problem);
    fill(progress, el("progress", { "aria-label": "Starting the job" }), step, cancel);
    try {
      const job = await Promise.race([submit(specOf, post), cancelled]);
      started();
      if (node.isConnected) location.hash = `#/jobs/${job.id}`;
    } catch (error) {
      const isLost = signal.aborted ? isSent : [0, 502, 504].includes(error.status);
      const message = signal.aborted ? "You cancelled the start." : error.message;
      fill(problem, failure(message + (isLost ? NO_ANSWER : "")));
      fill(progress);
      button.disabled = false;
      button.focus();
    }
  }

  for (const input of fields.querySelectorAll("input")) input.value = earlier?.[input.name] ?? "";
  method.value = earlier?.method ?? catalogue.default;
  describe();
  const parts = [fields, known, point.node, kept.node, cautions, problem, button, progress];
  const node = card("Limits", el("form.stack", { onsubmit: start }, parts));
  node.classList.add("limits");
  const setProjects = (projects) => fill(known, projects.map((entry) => option(entry.name)));
  return { node, setDataset, setProjects, caution };
}
