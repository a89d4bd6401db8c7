// What a job's charts hold: the anytime curve, and score against size or cost.

import { amount, counted, score } from "./format.js";
import { colour, literal } from "./plot.js";

const NAMES_SHOWN = 8;

function hover(point, names) {
  const lines = names.slice(0, NAMES_SHOWN).map(literal);
  if (names.length > NAMES_SHOWN) lines.push(`and ${names.length - NAMES_SHOWN} more`);
  const { size, cost } = point.ensemble ?? point;
  const costs = cost === size ? "" : `, cost ${amount(cost)}`;
  return [`${score(point.score)} with ${counted(size, "model")}${costs}`, ...lines].join("<br>");
}

const hoverMembers = (point) => hover(point, point.ensemble.members.map(({ model }) => model));

function baselinePoints({ best_single: single, all_models: all }) {
  return [
    { name: "Best single", point: single, text: hover(single, [single.model]), hue: "single" },
    { name: "All models", point: all, text: hover(all, []), hue: "all" },
  ];
}

const scoreAxis = (metric) => ({
  title: `${metric.name}, ${metric.higher_is_better ? "higher" : "lower"} is better`,
});

export function anytimeCurve(snapshots, seconds, metric, baselines) {
  const last = snapshots.at(-1);
  const end = Math.max(seconds, last.elapsed);
  const points = [...snapshots, { ...last, elapsed: end }];
  const curve = {
    name: "Best so far",
    mode: "lines+markers",
    x: points.map((point) => point.elapsed),
    y: points.map((point) => point.score),
    hovertext: points.map(hoverMembers),
    hoverinfo: "text",
    line: { shape: "hv", color: colour("accent"), width: 2.5 },
    // The last point only carries the line to the present.
    marker: { size: [...snapshots.map(() => 8), 0], opacity: 1, line: { width: 0 } },
  };
  const levels = (baselines ? baselinePoints(baselines) : []).map(({ name, point, text, hue }) => ({
    name,
    mode: "lines",
    x: [0, end],
    y: [point.score, point.score],
    hovertext: text,
    hoverinfo: "text",
    line: { color: colour(hue), width: 1.5, dash: hue === "all" ? "dot" : "dash" },
  }));
  const x = { title: "Seconds of search", rangemode: "tozero", nticks: 6 };
  return { traces: [curve, ...levels], x, y: scoreAxis(metric) };
}

/** `measure` is "size" or "cost". */
export function tradeOff({ front, best, baselines }, measure, metric) {
  const points = front
    .filter((point) => measure === "cost" || point.id.startsWith("size-"))
    .sort((one, other) => one[measure] - other[measure]);
  const series = (name, points, marker) => ({
    name,
    mode: measure === "size" ? "lines+markers" : "markers",
    x: points.map((point) => point[measure]),
    y: points.map((point) => point.score),
    hovertext: points.map(hoverMembers),
    hoverinfo: "text",
    line: { color: colour("accent"), width: 2 },
    marker: { color: colour("accent"), size: 7, ...marker },
  });
  const cascades = points.filter((point) => point.ensemble.stages);
  const fixed = points.filter((point) => !point.ensemble.stages);
  const found = cascades.length
    ? [series("Cascades", cascades), series("Fixed subsets", fixed, { symbol: "x" })]
    : [series("Found", points)];
  const mark = (name, at, value, text, marker) => ({
    name,
    mode: "markers",
    x: [at],
    y: [value],
    hovertext: text,
    hoverinfo: "text",
    marker,
  });
  const ring = { symbol: "circle-open", size: 16, color: colour("ink"), line: { width: 2 } };
  const chosen = mark("Chosen", best.ensemble[measure], best.score, hoverMembers(best), ring);
  const marks = baselinePoints(baselines).map(({ name, point, text, hue }) => {
    const marker = { symbol: hue === "all" ? "square" : "diamond", size: 10, color: colour(hue) };
    return mark(name, point[measure], point.score, text, marker);
  });
  const traces = [...found, chosen, ...marks];
  const x = measureAxis(measure, traces.flatMap((trace) => trace.x));
  return { traces, x, y: scoreAxis(metric) };
}

/** Logarithmic where the mean of all models would push the small ensembles into a corner. */
function measureAxis(measure, values) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const title = measure === "size" ? "Models that run" : "Cost";
  const whole = measure === "size" && most <= 10;
  if (least <= 0 || most <= 10 * least) return whole ? { title, dtick: 1 } : { title };
  const ticks = most > 300 * least ? { dtick: 1 } : { dtick: "D2", minorloglabels: "complete" };
  return { title: `${title} (log scale)`, type: "log", ...ticks };
}
