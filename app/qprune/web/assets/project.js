// A project's page, which follows the project for as long as it is open, and steers it.

import { ApiError, call, hasEnded, nullIfGone, pause, persist } from "./api.js";
import { batchesOf, batchForm, batchTable } from "./batches.js";
import { badge, card, clickEnded, confirm, el, failure, fill } from "./dom.js";
import { saveRecipe } from "./exports.js";
import { counted, noSuchJob, shortId, when } from "./format.js";
import {
  currentEnsemble,
  heldNotice,
  historyCard,
  jobLink,
  nothingToDeploy,
  unfinishedNotice,
} from "./project-parts.js";
import { protectModels } from "./reading.js";
import { BATCHES_DRAWN, trackRecordCard } from "./track-record.js";

const REFRESH_MS = 2000;
const BUSY_REFRESH_MS = 500;
const JOBS_WATCHED = 5;

export async function showProject({ root, signal, report }, name) {
  document.title = `${name} · qprune`;
  const get = (path) => persist(path, signal, report);
  const jobsOf = async (limit) => (await get(`jobs?project=${name}&limit=${limit}`)).items;
  const { metrics } = await get("methods");
  let refresh, seen;
  const update = projectView(root, signal, name, metrics, () => refresh());
  try {
    for (;;) {
      const asked = new Promise((resolve) => (refresh = resolve));
      // The jobs come first, so that the project has the outcome of each that has ended.
      const newest = await jobsOf(JOBS_WATCHED);
      const project = await get(`projects/${name}`).catch((error) => {
        if (error.status === 409) return null;
        const gone = `There is no project ${name}. To start it, give that name to a new job.`;
        throw error.status === 404 ? new ApiError(404, gone) : error;
      });
      const state = JSON.stringify([project, newest.map(({ id, status }) => [id, status])]);
      if (state !== seen) {
        const details = await detailsOf(project, await jobsOf(2 * BATCHES_DRAWN), get);
        await clickEnded();
        update(details);
      }
      seen = state;
      await Promise.race([asked, pause(newest.every(hasEnded) ? REFRESH_MS : BUSY_REFRESH_MS)]);
    }
  } catch (error) {
    // Nothing updates the page after this, so it must not go on offering an ensemble.
    fill(root, el("h1", name));
    throw error;
  }
}

/** `project` is null until a job is current. */
async function detailsOf(project, jobs, get) {
  const latestId = project?.dataset_id ?? jobs[0]?.dataset_id;
  const latest = latestId && (await get(`datasets/${latestId}`).catch(nullIfGone));
  if (latest) protectModels(latest);
  if (!project) return { jobs, latest };
  const job = await get(`jobs/${project.job_id}`);
  const [dataset, result] = await Promise.all([
    job.dataset_id === latestId ? latest : get(`datasets/${job.dataset_id}`),
    get(`jobs/${job.id}/result`),
  ]);
  protectModels(dataset);
  return { project, jobs, latest, job, dataset, result };
}

/** A piece of the page that is made again only when its `data` changes, and keeps the focus. */
function part(pageSignal) {
  const node = el("div.stack", { tabindex: -1 });
  let drawn, shown;

  function show(data, make) {
    if (JSON.stringify([data]) === drawn) return;
    drawn = JSON.stringify([data]);
    shown?.abort();
    shown = new AbortController();
    const focused = node.contains(document.activeElement) && document.activeElement;
    fill(node, make(AbortSignal.any([pageSignal, shown.signal])));
    if (!focused) return;
    const same = [...node.querySelectorAll("a, button")].find((own) => own.isEqualNode(focused));
    const near = node.hasChildNodes() ? node : node.closest("main");
    (same ?? near).focus({ preventScroll: true });
  }

  return { node, show };
}

/** Returns the function that draws what `detailsOf` gives. */
function projectView(root, signal, name, metrics, refresh) {
  let now = {};
  const [source, notices, track, batchList, ensemble, history] = Array.from({ length: 6 }, () =>
    part(signal),
  );
  const [problem, batchProblem] = [el("div.stack"), el("div.stack")];
  const pinned = badge("pinned");
  const pin = el("button", { onclick: togglePin });
  const save = () => saveRecipe(now.job, "best", problem);
  const download = el("button.primary", { onclick: save }, "Download recipe");
  const allJobs = el("a", { href: `#/jobs?project=${name}` }, "All its jobs");
  const title = el("div.row", el("h1", name), pinned);
  const top = el("div.row.spread", title, el("div.row", allJobs, pin, download));
  const form = batchForm((body) => send("rows", { method: "POST", body }, batchProblem));
  const batchCard = card("Batches", form, batchProblem, batchList.node);
  const heading = el("div.heading", top, source.node);
  const pieces = [problem, notices.node, track.node, batchCard, ensemble.node, history.node];
  notices.node.ariaLive = "polite";

  /** Resolves to whether it was done. If not, the element `place` says why. */
  async function send(path, request, place = problem) {
    fill(problem);
    fill(batchProblem);
    try {
      await call(`projects/${name}/${path}`, request);
      return true;
    } catch (error) {
      const lostJob = error.status === 404 && request.body?.job_id;
      fill(place, failure(lostJob ? noSuchJob(lostJob) : error.message));
      place.scrollIntoView({ block: "center" });
      return false;
    } finally {
      refresh();
    }
  }

  function togglePin() {
    send("pin", { method: now.project.pinned ? "DELETE" : "POST" });
  }

  async function makeCurrent(id, question, action, caution) {
    const effect = `Code that polls the project will deploy its ensemble. ${caution}`;
    if (!(await confirm(`${question} ${shortId(id)}?`, effect, action))) return;
    await send("promote", { method: "POST", body: { job_id: id } });
  }

  const promote = (id) =>
    makeCurrent(id, "Promote job", "Promote", "The reason for holding it still stands.");

  function rollBack(id) {
    const lasting = now.project.pinned
      ? "The project stays pinned."
      : "The next job may replace it, unless you pin the project.";
    return makeCurrent(id, "Roll back to job", "Roll back", lasting);
  }

  async function takeBack({ id, number, rows, created_at: time }) {
    const effect =
      `The project loses its ${counted(rows, "row")} of ${when(time)}, and a job starts on the ` +
      "rest. To undo that, you must add them again.";
    if (!(await confirm(`Take back batch ${number}?`, effect, "Take back"))) return;
    await send(`batches/${id}`, { method: "DELETE" }, batchProblem);
  }

  return (details) => {
    now = details;
    const { project, jobs, latest, job, dataset, result } = details;
    if (!heading.isConnected) fill(root, heading, pieces);
    pin.hidden = download.hidden = !project;
    pinned.hidden = !project?.pinned;
    batchCard.hidden = !latest;
    fill(pin, project?.pinned ? "Unpin" : "Pin");
    source.show([project?.history[0], project?.pinned], () => project && sourceOf(project));
    const unfinished = jobs
      .filter((own) => !hasEnded(own))
      .map(({ id, status }) => ({ id, status }));
    const held = project ? project.held : jobs.find(hasEnded)?.held;
    notices.show([unfinished, held], () => [
      unfinished.map(unfinishedNotice),
      held && heldNotice(held, promote),
    ]);
    const batches = batchesOf(project?.track_record ?? [], latest, jobs);
    track.show([batches, project?.history ?? unfinished], (shown) =>
      project
        ? trackRecordCard(batches, project.history, metrics, shown)
        : nothingToDeploy(unfinished.length > 0, latest?.id),
    );
    batchList.show(batches, () => batchTable(batches, takeBack));
    ensemble.show(job?.id, (shown) => job && currentEnsemble(job, dataset, result, shown));
    history.show(project?.history, () => project && historyCard(project, rollBack));
  };
}

function sourceOf({ job_id: id, history, pinned, findings }) {
  return el(
    "p.muted",
    jobLink(id),
    ` has been current since ${when(history[0].finished_at)}.`,
    findings.length > 0 && ` It has ${counted(findings.length, "finding")}, below the batches.`,
    pinned && " Later jobs are held until you unpin the project.",
  );
}
