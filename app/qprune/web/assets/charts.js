// What a job's charts hold: the anytime curve, score against size or cost, and coverage.

import { amount, counted, modelsOf, percent } from "./format.js";
import { frontPoints } from "./front.js";
import { colour, literal } from "./plot.js";

const NAMES_SHOWN = 8;

function hover(point, names) {
  const lines = names.slice(0, NAMES_SHOWN).map(literal);
  if (names.length > NAMES_SHOWN) lines.push(`and ${names.length - NAMES_SHOWN} more`);
  const { size, cost } = { ...point.ensemble, ...point };
  const costs = cost === size ? "" : `, cost ${amount(cost)}`;
  return [`${amount(point.score)} with ${counted(size, "model")}${costs}`, ...lines].join("<br>");
}

const hoverMembers = (point) => hover(point, modelsOf(point.ensemble));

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

const markers = (name, x, y, hovertext, marker) => ({
  name,
  mode: "markers",
  x,
  y,
  hovertext,
  hoverinfo: "text",
  marker,
});

/** The points of the front as lines or dots, with a ring on the chosen one. */
function frontTraces(front, measure) {
  const points = front.toSorted((one, other) => one[measure] - other[measure]);
  const series = (name, own, marker) => {
    const [x, y] = [own.map((point) => point[measure]), own.map((point) => point.score)];
    return markers(name, x, y, own.map(hoverMembers), { size: 7, ...marker });
  };
  const joined = (trace) => ({
    ...trace,
    mode: "lines+markers",
    line: { color: trace.marker.color, width: 2 },
  });
  const cascades = points.filter((point) => point.ensemble.stages);
  const fixed = points.filter((point) => !point.ensemble.stages);
  const accent = { color: colour("accent") };
  const ring = { symbol: "circle-open", size: 16, color: colour("ink"), line: { width: 2 } };
  const chosen = series(
    "Chosen",
    points.filter((point) => point.chosen),
    ring,
  );
  if (cascades.length > 0) {
    const cross = { symbol: "x", color: colour("edge") };
    const kinds = [series("Cascades", cascades, accent), series("Fixed subsets", fixed, cross)];
    return [...kinds.map(joined), chosen];
  }
  const found = series("Found", points, accent);
  return [measure === "size" ? joined(found) : found, chosen];
}

/** `measure` is "size" or "cost". */
export function tradeOff(result, measure, metric) {
  const points = frontPoints(result).filter(
    (point) => measure === "cost" || point.chosen || point.id.startsWith("size-"),
  );
  const marks = baselinePoints(result.baselines).map(({ name, point, text, hue }) => {
    const marker = { symbol: hue === "all" ? "square" : "diamond", size: 10, color: colour(hue) };
    return markers(name, [point[measure]], [point.score], text, marker);
  });
  const traces = [...frontTraces(points, measure), ...marks];
  const x = measureAxis(
    measure,
    traces.flatMap((trace) => trace.x),
  );
  return { traces, x, y: scoreAxis(metric) };
}

/** Cascades and fixed subsets, by their score and their mean cost on held-out rows. */
export function heldOutTradeOff(result, metric) {
  const points = frontPoints(result)
    .filter((point) => Number.isFinite(point.held_out_score))
    .map((point) => ({ ...point, score: point.held_out_score, cost: point.held_out_cost }));
  // Of the subsets that cost less than the answer, the best is its rival. Those that are cheaper
  // still would flatten the part to be compared.
  const costs = (own) => own.map((point) => point.cost);
  const answers = points.filter((point) => point.ensemble.stages || point.chosen);
  const cheapest = Math.min(...costs(answers), result.best.ensemble.cost);
  const [rival] = points
    .filter((point) => point.cost < cheapest)
    .sort((one, other) => (metric.higher_is_better ? -1 : 1) * (one.score - other.score));
  const from = rival?.cost ?? 0;
  const near = points.filter((point) => point.cost >= from);
  const x = measureAxis("cost", costs(near));
  return { traces: frontTraces(near, "cost"), x, y: scoreAxis(metric) };
}

export function coverageChart(coverage) {
  const [x, y] = [coverage.map(({ level }) => level), coverage.map(({ share }) => share)];
  const texts = coverage.map(
    ({ level, share }) => `${percent(share)} at the level ${amount(level)}`,
  );
  const line = { color: colour("edge"), width: 1.5, dash: "dash" };
  const ideal = { name: "Ideal", mode: "lines", x: [0, 1], y: [0, 1], hoverinfo: "skip", line };
  return {
    traces: [ideal, markers("Held-out rows", x, y, texts, { size: 9, color: colour("accent") })],
    x: { title: "Level", range: [0, 1] },
    y: { title: "Labels at or below it", range: [-0.03, 1.03], tickformat: ".0%" },
  };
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
