// The other ensembles that a job found, by size and by cost, with the chosen one marked.

import { badge, card, el, table } from "./dom.js";
import { saveRecipe } from "./exports.js";
import { amount, count, modelsOf, score, some } from "./format.js";
import { hasCosts } from "./reading.js";

/** The front, with `chosen` on the job's answer. It is added if a baseline took its place. */
export function frontPoints({ front, best }) {
  const recipe = ({ ensemble }) => JSON.stringify({ ...ensemble, source: null });
  const answer = recipe(best);
  const points = front.map((point) => ({ ...point, chosen: recipe(point) === answer }));
  if (points.some((point) => point.chosen)) return points;
  const { size, cost } = best.ensemble;
  return [...points, { ...best, id: "best", size, cost, chosen: true }];
}

const bySize = (points) =>
  points
    .filter((point) => point.chosen || point.id.startsWith("size-"))
    .sort((one, other) => one.size - other.size);

/** Those that score better than every cheaper one, and the chosen one. */
function byCost(points, metric) {
  const loss = (point) => (metric.higher_is_better ? -point.score : point.score);
  const beats = (one, other) =>
    one.cost <= other.cost &&
    loss(one) <= loss(other) &&
    (one.cost < other.cost || loss(one) < loss(other));
  return points
    .filter((point) => point.chosen || !points.some((other) => beats(other, point)))
    .sort((one, other) => one.cost - other.cost);
}

/** Scrolls a long table, and not the page. */
function revealChosen(listing) {
  const row = listing.querySelector("tr:has(.chosen)");
  if (row) listing.scrollTop = row.offsetTop + 2 * row.offsetHeight - listing.clientHeight;
}

export function frontCards(job, result, dataset, metric) {
  const points = frontPoints(result);
  const size = ["Size", (point) => count(point.size), "number"];
  const cost = (head) => [head, (point) => amount(point.cost), "number"];
  const own = [metric.name, (point) => score(point.score), "number"];

  function frontCard(title, remark, columns, rows) {
    const problem = el("div.stack");
    const download = ({ id }) => {
      const onclick = () => saveRecipe(job, id, problem);
      return el("button.small", { "aria-label": `Download ${id}`, onclick }, "Download");
    };
    const members = (point) => [
      point.chosen && [badge("chosen"), " "],
      // Export and the verdict name the ensembles by their ids.
      [el("b", point.id), " "],
      some(modelsOf(point.ensemble), point.ensemble.stages ? 3 : 12),
    ];
    const all = [...columns, ["Members", members, "prose"], ["Recipe", download, "action"]];
    const listing = table(title, all, rows);
    requestAnimationFrame(() => revealChosen(listing));
    return rows.length > 0 && card(title, el("p.muted", remark), listing, problem);
  }

  if (job.spec.method === "cascade") {
    const heldOut = points.some((point) => Number.isFinite(point.held_out_score)) && [
      "Held out",
      (point) => score(point.held_out_score ?? null),
      "number",
    ];
    const cascades = points.filter((point) => point.ensemble.stages);
    const fixed = points.filter((point) => !point.ensemble.stages);
    return [
      frontCard(
        "Cascades",
        "A row stops once its answer is sure.",
        [cost("Mean cost"), own, heldOut],
        cascades,
      ),
      frontCard(
        "Fixed subsets",
        "Every row runs every member.",
        [cost("Cost"), own, heldOut],
        fixed,
      ),
    ];
  }
  const priced = hasCosts(dataset) && cost("Cost");
  const onChoosingRows = "Scored on the rows that chose them, which flatters the larger ones.";
  const unbeaten =
    "Each scores better than everything cheaper that was found, or is the chosen one.";
  return [
    frontCard("The best of each size", onChoosingRows, [size, priced, own], bySize(points)),
    priced &&
      frontCard("The best at each cost", unbeaten, [priced, size, own], byCost(points, metric)),
  ];
}
