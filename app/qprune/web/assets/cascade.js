// A cascade: how rows flow through it, and the rules that send them on.

import { card, el, table } from "./dom.js";
import { amount, counted, percent } from "./format.js";
import { colour, literal, plot } from "./plot.js";

/** A long name is broken into lines, after a separator if it has one. */
const LABEL_LINE = /.{1,28}$|.{8,27}[_./-]|.{1,28}/gsu;
const LEAST_STEP_LETTERS = 15;
const MOST_NODES_UNGROUPED = 8;
const RARE_SHARE = 0.12;
const PATHS_UNFOLDED = 6;

export function flowCard({ paths }, signal) {
  if (!paths) return null;
  const chart = plot(
    "How the rows flow through the cascade. The table of paths has the figures",
    signal,
  );
  chart.draw(() => sankey(paths));
  const steps = Math.max(...paths.map(({ models }) => models.length));
  chart.node.classList.add("flow");
  const lines = paths.flatMap(({ models }) => models.flatMap((name) => name.match(LABEL_LINE)));
  const letters = lines.reduce((most, line) => Math.max(most, line.length + 4), LEAST_STEP_LETTERS);
  chart.node.style.minWidth = `${steps * letters}ch`;
  const columns = [
    ["Models run, in order", ({ models }) => models.join(" → "), "name"],
    ["Rows", ({ share }) => percent(share), "number"],
  ];
  const meaning =
    "Every row starts at the left, and stops once its answer is sure enough. " +
    "The shares are of the uploaded rows.";
  return card(
    "How rows flow",
    el("p.muted", meaning),
    el("div.scroll", { tabindex: 0 }, chart.node),
    el(
      "details",
      { open: paths.length <= PATHS_UNFOLDED },
      el("summary", `As a table of ${counted(paths.length, "path")}`),
      table("Paths", columns, paths),
    ),
  );
}

function add(map, key, fields, share) {
  if (!map.has(key)) map.set(key, { ...fields, index: map.size, share: 0 });
  map.get(key).share += share;
  return map.get(key);
}

/** Gives the models of the node that a model belongs to at a step. Rare ones share a node. */
function nodeGroups(paths) {
  const visits = new Map();
  for (const { models, share } of paths) {
    models.forEach((model, step) => add(visits, `${step} ${model}`, { model, step }, share));
  }
  const isRare = ({ share }) => visits.size > MOST_NODES_UNGROUPED && share < RARE_SHARE;
  const rare = [...visits.values()].filter(isRare);
  return (model, step) =>
    isRare(visits.get(`${step} ${model}`))
      ? rare.filter((visit) => visit.step === step).map((visit) => visit.model)
      : [model];
}

/** A node holds the `models` that rows run at one step of their path. With none, they stop. */
function sankey(paths) {
  const [nodes, links, groupOf] = [new Map(), new Map(), nodeGroups(paths)];
  for (const { models: path, share } of paths) {
    const visited = [...path.map(groupOf), []].map((models, step) =>
      add(nodes, JSON.stringify([step, models]), { models, step }, share),
    );
    visited.slice(1).forEach((to, step) => {
      const from = visited[step];
      add(links, `${from.index} ${to.index}`, { from, to }, share);
    });
  }
  const stops = ({ models }) => models.length === 0;
  const name = (node) =>
    stops(node) ? `Stop after ${counted(node.step, "model")}` : node.models.join(" or ");
  const label = ({ models }) => {
    const text = models.length > 1 ? `One of ${models.length}` : (models[0] ?? "Stop");
    return text.match(LABEL_LINE).map(literal).join("<br>");
  };
  const each = (map, make) => [...map.values()].map(make);
  // A template would read "%{…}" in a name, but it does not read its `customdata` again.
  const hover = { hovertemplate: "%{customdata}<extra></extra>" };
  const trace = {
    type: "sankey",
    arrangement: "fixed",
    textfont: { color: colour("ink"), size: 13, shadow: "none" },
    node: {
      align: "left",
      pad: 32,
      thickness: 12,
      line: { width: 0 },
      label: each(nodes, (node) => `${label(node)}<br>${percent(node.share)}`),
      color: each(nodes, (node) => colour(stops(node) ? "edge" : "accent")),
      customdata: each(
        nodes,
        (node) => `${literal(name(node))}: ${percent(node.share)} of the rows`,
      ),
      ...hover,
    },
    link: {
      source: each(links, ({ from }) => from.index),
      target: each(links, ({ to }) => to.index),
      value: each(links, ({ share }) => share),
      color: each(links, ({ to }) => colour(stops(to) ? "flow-stops" : "flow-goes-on")),
      customdata: each(links, ({ from, to, share }) =>
        literal(`${name(from)} → ${name(to)}: ${percent(share)} of the rows`),
      ),
      ...hover,
    },
  };
  return { traces: [trace] };
}

export function rulesCard({ stages }) {
  if (!stages) return null;
  const lines = stages.flatMap(({ after, rules, correction }) =>
    rules.map(({ doubt, run }, i) => {
      const last = i === 0 ? "any" : `above ${amount(rules[i - 1].doubt)}`;
      return {
        after: i === 0 ? after.join(", ") + (correction ? " (corrected)" : "") : "",
        doubt: i + 1 < rules.length ? `up to ${amount(doubt)}` : last,
        action: run === null ? "stop" : `run ${run}`,
      };
    }),
  );
  const columns = [
    ["After", (line) => line.after, "name"],
    ["Doubt", (line) => line.doubt],
    ["Then", (line) => line.action, "name"],
  ];
  const meaning =
    "The doubt says how unsure the models that have run are together. At 0 they are certain.";
  return card("Rules", el("p.muted", meaning), table("Rules", columns, lines));
}
