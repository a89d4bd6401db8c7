// The chart of how a project's deployed ensemble did on each batch.

import { batchName } from "./batches.js";
import { card, el, figure } from "./dom.js";
import { amount, counted, pair, when } from "./format.js";
import { colour, literal, plot } from "./plot.js";

export const BATCHES_DRAWN = 100;
const MOST_TICKS = 12;

/** `metrics` are those that the server lists. */
export function trackRecordCard(batches, history, metrics, signal) {
  const scored = batches.filter(({ score }) => Number.isFinite(score)).slice(-BATCHES_DRAWN);
  if (scored.length === 0) {
    const advice = "No batch has a score yet. Each one that you add tests the deployed ensemble.";
    return card("Track record", el("p", advice));
  }
  const metric = metrics.find(({ name }) => name === scored.at(-1).metric);
  const drawn = scored.filter((batch) => batch.metric === metric.name);
  const chart = plot("The score on each batch. The table of batches has the figures", signal);
  chart.node.classList.add("track");
  chart.draw(() => trackRecord(drawn, switchesAmong(batches, history), metric));
  const others = `Batches that were not scored in ${metric.name} are only in the table.`;
  return card(
    "Track record",
    el("dl.figures", summary(drawn, metric)),
    chart.node,
    drawn.length < scored.length && el("p.muted", others),
  );
}

function summary(batches, metric) {
  const last = batches.at(-1);
  const [own, expected] = pair(last.score, last.expected);
  const compared = batches.filter((batch) => batch.used && batch.best_single_score !== null);
  const sign = metric.higher_is_better ? 1 : -1;
  const wins = compared.filter((batch) => sign * (batch.score - batch.best_single_score) > 0);
  const remark = `${counted(last.rows, "row")}${last.used ? "" : ", left out"}`;
  return [
    figure(`${metric.name} on ${batchName(last).toLowerCase()}`, own, remark),
    figure("Expected", expected, last.expected === null ? "no estimate" : "from held-out rows"),
    figure("Best single model", amount(last.best_single_score), last.best_single),
    compared.length > 0 &&
      figure("Beat the best single", `${wins.length} of ${compared.length}`, "batches in use"),
  ];
}

/** Each stands between the batch that came before it and the next. */
function switchesAmong(batches, history) {
  const before = (time) => batches.filter((batch) => new Date(batch.created_at) <= new Date(time));
  return history
    .filter(({ action, compared_with: replaced }) => action === "switch" && replaced)
    .map((change) => ({ ...change, x: before(change.finished_at).length + 0.5 }));
}

function describe(batch) {
  return [
    `${batchName(batch)}, ${when(batch.created_at)}`,
    `Deployed: ${amount(batch.score)}`,
    `Expected: ${amount(batch.expected)}`,
    `${literal(batch.best_single)}: ${amount(batch.best_single_score)}`,
  ].join("<br>");
}

function trackRecord(batches, switches, metric) {
  const series = (name, own, key, looks) => ({
    name,
    x: own.map(({ position }) => position),
    y: own.map((batch) => batch[key]),
    hovertext: own.map(describe),
    hoverinfo: "text",
    mode: "lines+markers",
    ...looks,
  });
  const line = (hue, width, dash, symbol, size) => ({
    line: { color: colour(hue), width, dash },
    marker: { symbol, size, line: { color: colour(hue), width: 1.5 } },
  });
  const ring = { symbol: "circle-open", size: 18, color: colour("error"), line: { width: 2 } };
  const held = batches.filter((batch) => batch.held);
  const curves = [
    series("Expected", batches, "expected", line("muted", 1.5, "dot", "line-ew", 8)),
    series("Best single", batches, "best_single_score", line("single", 1.5, "solid", "diamond", 4)),
    series("Deployed", batches, "score", line("accent", 2.5, "solid", "circle", 7)),
    series("Held", held, "score", { mode: "markers", marker: ring, cliponaxis: false }),
  ];
  const [first, last] = [batches[0].position, batches.at(-1).position];
  const step = Math.ceil(batches.length / MOST_TICKS);
  const ticks = batches.filter(({ number }) => number % step === 0);
  const values = curves.flatMap(({ y }) => y).filter(Number.isFinite);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const shown = switches.filter(({ x }) => x > first - 1 && x < last + 1);
  const names = (verb, models) => models.map((model) => `<br>${verb} ${literal(model)}`).join("");
  const change = ({ added, removed }) =>
    `Switch${names("Added", added)}${names("Removed", removed)}`;
  const marks = {
    name: "Switch",
    mode: "lines+markers",
    x: shown.flatMap(({ x }) => [x, x, null]),
    y: shown.flatMap(() => [low, high, null]),
    hovertext: shown.flatMap((own) => [change(own), change(own), ""]),
    hoverinfo: "text",
    line: { color: colour("all"), width: 1.5, dash: "dash" },
    marker: { symbol: "triangle-down", size: shown.flatMap(() => [0, 11, 0]), opacity: 1 },
  };
  return {
    traces: [...curves, marks].filter(({ y }) => y.some(Number.isFinite)),
    x: {
      title: "Batch",
      range: [first - 0.7, last + 0.7],
      tickvals: ticks.map(({ position }) => position),
      ticktext: ticks.map(({ number }) => number),
      showgrid: false,
    },
    y: { title: `${metric.name}, ${metric.higher_is_better ? "higher" : "lower"} is better` },
  };
}
