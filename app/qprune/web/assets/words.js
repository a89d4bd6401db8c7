// The page's words for the API's fields. The forms and the server's messages both use them.

/** A column's roles, each with its name on the page and the option that gives it. */
export const ROLES = {
  model: { word: "Model", option: "keep_columns", many: true },
  label: { word: "Label", option: "label_column" },
  id: { word: "Id", option: "id_column" },
  weight: { word: "Weight", option: "weight_column" },
  group: { word: "Group", option: "group_column" },
  time: { word: "Time", option: "time_column" },
  target_time: { word: "Target time", option: "target_time_column" },
  model_name: { word: "Model name", option: "model_column" },
  ignored: { word: "Ignored", option: "ignore_columns", many: true },
};

/** The control that sets each other field. */
export const CONTROLS = {
  labels: "Labels",
  task: "Task",
  positive_class: "Positive class",
  classes: "Classes",
  quantiles: "Quantile levels",
  values: "Values",
  missing: "Missing predictions",
  score_of: "Score of",
  header_row: "Header row",
  separator: "Separator",
  decimal: "Decimal mark",
  encoding: "Encoding",
  hub_target: "Hub target",
  costs: "Cost",
  include: "Always",
  exclude: "Never",
  max_members: "Max members",
  max_cost: "Max cost",
  time_limit: "Time limit",
  metric: "Metric",
  method: "Method",
  seed: "Seed",
  project: "Project",
  operating_point: "Operating point",
  min_precision: "Minimum precision",
  min_recall: "Minimum recall",
  alert_rate: "Alert rate",
  error_costs: "Error costs",
  estimate: "Held-out estimate",
  "estimate.coverage": "Coverage",
};

/** What a result's sentences name, and no control sets. */
const PHRASES = new Map([
  ["baseline", "baseline"],
  ["candidates", "candidates"],
  ["switch_price", "the margin that a change must clear"],
]);
const PAGES = { jobs: "Jobs", datasets: "Datasets", projects: "Projects" };
const controls = new Map(Object.entries(CONTROLS));
const roles = new Map(Object.values(ROLES).map(({ option, word }) => [option, word]));
const FIELD = [...controls.keys(), ...roles.keys()].join("|");
const IN_A_ROLE = `in (?:the option )?\`(?:${[...roles.keys()].join("|")})\``;

// Quoted text comes first: it is the user's own, whatever it looks like.
const TERM = new RegExp(
  [
    /(?<!\w)(?<quoted>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)/.source,
    /`?GET \/v1\/(?<list>jobs|datasets|projects)\b(?!\/)`?/.source,
    /(?<within>\bin )?(?<article>\b[Tt]he options? )?`(?<code>[^`]+)`/.source,
    // "List it in `ignore_columns`" becomes "Mark it as Ignored".
    `(?<=^|[.,;:] | or | and )(?<verb>[Ll]ist|[Nn]ame)(?= (?:(?! or )[^.:;\`])* ${IN_A_ROLE})`,
    // A message may begin with the path of the field at fault, such as "job.max_cost: ".
    `^(?<path>(?:options|job)\\.(?:\\w+\\.)?(?:${FIELD})(?=[: ])|(?:${FIELD})(?=: ))`,
  ].join("|"),
  "g",
);
const CHOICES = /^'(drop_models|drop_rows)'$/;

/** A choice of the API's as a menu shows it. */
export const spaced = (value) => value.replaceAll("_", " ");

// Messages name models, files and jobs without quotes too. These could pass for the API's words.
const MISTAKABLE = /['"`]|GET \/v1\/|^drop_(models|rows)$/;
const ownNames = new Set();

/** Keeps these names of the user's as they are in every message, until `forgetNames`. */
export function protectNames(names) {
  for (const name of names) if (MISTAKABLE.test(name)) ownNames.add(name);
}

export const forgetNames = () => ownNames.clear();

/** The message at the same length, with a filler in place of each protected name. */
function masked(message) {
  const longestFirst = [...ownNames].sort((one, other) => other.length - one.length);
  const mask = (text, name) => text.replaceAll(name, "\ufffd".repeat(name.length));
  return longestFirst.reduce(mask, message);
}

/** Cuts a message into plain strings, `{control}` for a control's name and `{code}` for code. */
export function inPageWords(message) {
  const parts = [];
  let end = 0;
  for (const match of masked(message).matchAll(TERM)) {
    const before = message.slice(end, match.index);
    const text = message.slice(match.index, match.index + match[0].length);
    parts.push(...(text === match[0] ? reworded(before, match) : [before, text]));
    end = match.index + match[0].length;
  }
  return [...parts, message.slice(end)];
}

function reworded(before, { groups, index }) {
  const { quoted, verb, list, within = "", article = "", code, path } = groups;
  if (quoted) return [before, CHOICES.test(quoted) ? spaced(quoted) : quoted];
  if (verb) return [before, /^[LN]/.test(verb) ? "Mark" : "mark"];
  const the = index === 0 || /\. $/.test(before) ? "The" : "the";
  if (list) return [`${before}${the} `, { control: PAGES[list] }, " page"];
  const [, pick] = /^pick=(.+)/.exec(code) ?? [];
  const exported = pick === "best_single" ? "Best single model" : pick;
  if (pick) return [`${before}${within}${the} export `, { control: exported }];
  if (PHRASES.has(code)) return [before + within + article + PHRASES.get(code)];
  const field = (code ?? path).replace(/^(options\.|job\.)?(operating_point\.)?/, "");
  if (controls.has(field)) return [before + within + article, { control: controls.get(field) }];
  if (!roles.has(field)) return [before + within + article, { code }];
  const control = roles.get(field);
  return [before + (within ? "as " : `${the} role `), { control }];
}
