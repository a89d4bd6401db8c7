// Saves a job's ensembles as files: the recipe, a Python file or a SQL query.

import { call, hasEnded } from "./api.js";
import { card, el, failure, field, fill, option } from "./dom.js";
import { amount, counted, noSuchJob, shortId } from "./format.js";

const FORMATS = {
  python: { label: "Python", ending: "py", use: "One file that needs only numpy." },
  sql: { label: "SQL", ending: "sql", use: "One SELECT, for Postgres or SQLite." },
  json: { label: "Recipe (JSON)", ending: "json", use: "For qprune itself, or your own code." },
};
const NO_SQL = "A cascade has no SQL export, since a query would save no work.";
const NAME_LENGTH = 40;
const FILE_ENDING = /(\.[a-z]\w{1,6}){1,2}$/i;

/** Such as `oof_3fa9c1_size_2.py`: the job's name, the end of its id, and the ensemble. */
function fileName(job, pick, format) {
  const name = job.spec.project ?? job.spec.name?.replace(FILE_ENDING, "") ?? "";
  const start = [...name].slice(0, NAME_LENGTH).join("");
  const words = `${start} ${shortId(job.id)} ${pick} ${hasEnded(job) ? "" : "so far"}`;
  const stem = words.match(/[\p{L}\p{M}\p{Nd}]+/gu).join("_");
  // Python can import a file only if its name starts with a letter.
  return `${/^\p{L}/u.test(start) ? "" : "job_"}${stem}.${FORMATS[format].ending}`;
}

/** Saves a file, or puts the reason why not into the element `problem`. */
async function save(job, choice, problem) {
  fill(problem);
  try {
    const path = `jobs/${job.id}/export?${new URLSearchParams(choice)}`;
    const href = URL.createObjectURL(new Blob([await call(path, { asText: true })]));
    el("a", { href, download: fileName(job, choice.pick, choice.format) }).click();
    URL.revokeObjectURL(href);
  } catch (error) {
    fill(problem, failure(error.status === 404 ? noSuchJob(job.id) : error.message));
    problem.scrollIntoView({ block: "nearest" });
  }
}

export const saveRecipe = (job, pick, problem) => save(job, { pick, format: "json" }, problem);

function pickOptions(result) {
  const point = ({ id, size, cost }) =>
    option(id, `${id}: ${counted(size, "model")}${cost === size ? "" : `, cost ${amount(cost)}`}`);
  return [
    option("best", "The chosen one"),
    result && [option("best_single", "Best single model"), result.front.map(point)],
    result?.policy && option("policy", "The learned policy's"),
  ];
}

/** Without a `result` it offers only the job's best ensemble. */
export function exportCard(job, result) {
  const pick = el("select", { onchange: describe }, pickOptions(result));
  const formats = Object.entries(FORMATS).map(([name, { label }]) => option(name, label));
  const format = el("select", { onchange: describe }, formats);
  const idColumn = el("input", { placeholder: "None" });
  const idField = field("Id column", idColumn);
  const [use, problem] = [el("span.muted"), el("div.stack")];
  const submit = el("button", "Export");

  function describe() {
    const points = { best: job.best, policy: result?.policy };
    const point = points[pick.value] ?? result?.front.find(({ id }) => id === pick.value);
    const isCascade = Boolean(point?.ensemble.stages);
    const isSql = format.value === "sql";
    format.querySelector("[value=sql]").disabled = isCascade;
    submit.disabled = isCascade && isSql;
    idField.hidden = isCascade || !isSql;
    fill(use, !submit.disabled && FORMATS[format.value].use, isCascade && ` ${NO_SQL}`);
    fill(problem);
  }

  function onsubmit(event) {
    event.preventDefault();
    const choice = { pick: pick.value, format: format.value };
    if (!idField.hidden && idColumn.value) choice.id_column = idColumn.value;
    save(job, choice, problem);
  }

  describe();
  const fields = el(
    "div.fields.narrow",
    result && field("Ensemble", pick),
    field("Format", format),
    idField,
  );
  const action = el("div.row", submit, use);
  return card("Export", el("form.stack", { onsubmit }, fields, action, problem));
}
