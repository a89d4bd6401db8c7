// The form that sets a job's limits and starts it.

import { call } from "./api.js";
import { card, el, failure, field, fill, filled, option, prose } from "./dom.js";
import { keptSettings } from "./kept-settings.js";
import { operatingPoint } from "./operating-point.js";
import { CONTROLS } from "./words.js";

const PROJECT_NAME = {
  pattern: "[A-Za-z0-9][A-Za-z0-9._\\-]{0,99}",
  title: "Letters, digits, dots, dashes and underscores, beginning with a letter or a digit",
};
const PROJECT_NOTE =
  "The job is compared with the project's current ensemble, and its answer takes that place " +
  "unless it is held. Settings that you leave alone, the method too, come from the project.";
const MEAN_COST_NOTE = " For this method, `max_cost` limits the mean cost of a row.";
const NO_ANSWER = " Press Start again. If the job did start, that opens it and starts no other.";

// `crypto.randomUUID` exists only over HTTPS and on localhost.
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * What was typed outlasts a new reading of the files, which arrives through `setDataset`.
 *
 * Start calls `submit(specOf, post)`, which adds the data to `specOf()` and returns what
 * `post(body, identity)` does. The identity is a text that is equal for equal bodies.
 * `earlier` is the spec of a job whose settings the form begins with.
 */
export function limitsForm({ signal, catalogue, projects, submit, earlier }) {
  const number = (name, min, step, placeholder) =>
    el("input", { type: "number", name, min, max: Number.MAX_SAFE_INTEGER, step, placeholder });
  const name = el("input", { name: "name", maxlength: 1000 });
  const metric = el("select", { name: "metric" }, option("", "Default"));
  const methods = catalogue.methods.map((entry) => option(entry.name));
  const method = el("select", { name: "method", onchange: chooseMethod }, methods);
  const hints = { list: "projects", placeholder: "None", ...PROJECT_NAME };
  const project = el("input", { name: "project", oninput: describe, ...hints });
  const known = el("datalist", { id: "projects" }, projects.map((entry) => option(entry.name)));
  const [aboutMethod, aboutProject] = [el("p.muted.wide"), el("p.muted.wide", PROJECT_NOTE)];
  const point = operatingPoint(earlier?.operating_point);
  const kept = keptSettings(earlier);
  const problem = el("div.stack");
  const button = el("button.primary", "Start");
  const fields = el(
    "div.fields",
    field(CONTROLS.max_members, number("max_members", 1, 1, "No limit")),
    field(CONTROLS.max_cost, number("max_cost", 0, "any", "No limit")),
    field(`${CONTROLS.time_limit}, seconds`, number("time_limit", 0, "any", "Default")),
    field(CONTROLS.seed, number("seed", 0, 1, "0")),
    field(CONTROLS.metric, metric),
    field(CONTROLS.method, method),
    aboutMethod,
    field("Name", name),
    field(CONTROLS.project, project),
    aboutProject,
  );
  // A request that is sent again keeps its key, so a lost answer cannot lead to a second job.
  const keys = new Map();
  let wantedMetric = earlier?.metric;
  let isMethodChosen = Boolean(earlier);

  function chooseMethod() {
    isMethodChosen = true;
    describe();
  }

  function describe() {
    const { description } = catalogue.methods.find((entry) => entry.name === method.value);
    fill(aboutMethod, prose(description + (method.value === "cascade" ? MEAN_COST_NOTE : "")));
    aboutProject.hidden = !project.value;
    kept.setMethod(method.value);
  }

  function setDataset(dataset, defaultName) {
    name.placeholder = defaultName ?? "";
    point.setDataset(dataset);
    if (!dataset) return;
    const before = wantedMetric ?? metric.value;
    const fitting = catalogue.metrics.filter((entry) => entry.tasks.includes(dataset.task));
    fill(metric, option("", "Default"), fitting.map((entry) => option(entry.name)));
    if (fitting.some((entry) => entry.name === before)) metric.value = before;
    wantedMetric = null;
    fill(problem);
  }

  function specOf() {
    const chosen = point.value();
    const spec = { ...kept.values(), name: name.placeholder || null, ...filled(fields) };
    if (spec.project && !isMethodChosen) delete spec.method;
    return chosen ? { ...spec, operating_point: chosen } : spec;
  }

  function post(body, identity) {
    if (!keys.has(identity)) keys.set(identity, newKey());
    const headers = { "Idempotency-Key": keys.get(identity) };
    return call("jobs", { method: "POST", body, headers });
  }

  async function start(event) {
    event.preventDefault();
    button.disabled = true;
    fill(button, "Starting…");
    try {
      const job = await submit(specOf, post);
      if (!signal.aborted) location.hash = `#/jobs/${job.id}`;
    } catch (error) {
      const isLost = [0, 502, 504].includes(error.status);
      fill(problem, failure(error.message + (isLost ? NO_ANSWER : "")));
      fill(button, "Start");
      button.disabled = false;
      button.focus();
    }
  }

  for (const input of fields.querySelectorAll("input")) input.value = earlier?.[input.name] ?? "";
  method.value = earlier?.method ?? catalogue.default;
  describe();
  const parts = [fields, known, point.node, kept.node, problem, button];
  const node = card("Limits", el("form.stack", { onsubmit: start }, parts));
  node.classList.add("limits");
  return { node, setDataset };
}
