"""What code that only polls a project deploys, over simulated weeks with and without faults."""

import argparse
import io
import sys
import tempfile
import uuid
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

if not __package__:  # run as a file
    sys.path[0] = str(Path(__file__).resolve().parent.parent)

from benchmarks.halves import libraries, load, loss, predict
from qprune.engine.batches.profiles import profile
from qprune.engine.batches.reviews import review
from qprune.engine.library import Library
from qprune.engine.recipe import Recipe
from qprune.engine.tasks import TASKS
from qprune.formats.assembly.warnings import find_findings
from tests.deployments import embedded

UPLOAD, BATCH, WEEKS = 1000, 250, 3
CLEAN_SIZES = (100, 1000, 5000)
IN_SAMPLE = 0.6
"""How far towards the labels a model's predictions lie on its own training rows."""


class Project:
    """A platform that sends its data with all defaults, and deploys what the project answers."""

    def __init__(self, client, upload: Library):
        self.client, self.name = client, uuid.uuid4().hex
        self.deployed: list[Recipe | None] = []
        self.held = 0
        self.upload(upload)

    def upload(self, library: Library) -> None:
        dataset = self._post("/v1/datasets", files=as_files(library))
        self._poll(self._post("/v1/jobs", json={"dataset_id": dataset["id"], "project": self.name}))

    def add(self, *batches: Library, what: str = "rows") -> "Project":
        for batch in batches:
            self._poll(self._post(f"/v1/projects/{self.name}/{what}", files=as_files(batch)))
        return self

    def _post(self, path: str, **body) -> dict:
        answer = self.client.post(path, **body)
        if answer.is_error:
            raise SystemExit(f"{path}: {answer.text}")
        return answer.json()

    def _poll(self, job: dict) -> None:
        while not job["finished_at"]:
            job = self.client.get(f"/v1/jobs/{job['id']}?wait=60").json()
        answer = self.client.get(f"/v1/projects/{self.name}")
        project = None if answer.status_code == 409 else answer.raise_for_status().json()
        self.deployed.append(project and Recipe.load(project["best"]["ensemble"]))
        self.held += bool(project and project["held"])


def as_files(library: Library) -> dict:
    arrays = {key: getattr(library, key) for key in ("task", "models", "predictions", "labels")}
    file = io.BytesIO()
    np.savez(file, **arrays, **({"classes": library.classes} if library.classes else {}))
    return {"predictions": ("week.npz", file.getvalue())}


def only(library: Library, models: np.ndarray) -> Library:
    names = tuple(np.array(library.models)[models].tolist())
    return replace(library, models=names, predictions=library.predictions[models], costs={})


def with_values(library: Library, model: int, values: np.ndarray) -> Library:
    predictions = library.predictions.copy()
    predictions[model] = values
    return replace(library, predictions=predictions)


def leaking(library: Library, model: int, share: float) -> Library:
    truth = TASKS[library.task].targets(library.labels, len(library.classes))
    return with_values(library, model, (1 - share) * library.predictions[model] + share * truth)


def drifted(library: Library, rng) -> Library:
    """Each model answers for the wrong row on its own share of the rows, from 10 to 40%."""
    predictions = library.predictions.copy()
    for own in predictions:
        lost = rng.random(library.rows) < rng.uniform(0.1, 0.4)
        own[lost] = rng.permutation(own)[lost]
    return replace(library, predictions=predictions)


def mean_loss(recipes: list[Recipe], library: Library) -> float:
    metric = TASKS[library.task].loss
    return np.mean([loss(metric, predict(recipe, library), library.labels) for recipe in recipes])


def member_changes(project: Project) -> int:
    members = [{member.model for member in recipe.members} for recipe in project.deployed if recipe]
    return sum(old != new for old, new in pairwise(members))


def faults(start, library: Library, rows: list[np.ndarray], clean: Project, rng):
    """Each fault, with the polled ensembles' loss as a ratio to that without the fault."""
    upload, first, *rest = weeks = [library.take(own) for own in rows]
    models, metric = np.arange(len(library.models)), TASKS[library.task].loss
    losses = [loss(metric, own, library.labels) for own in library.predictions]
    middling = np.argsort(losses)[len(losses) // 2]
    heaviest = max(clean.deployed[0].members, key=lambda member: abs(member.weight or 0))
    member = library.models.index(heaviest.model)

    def ratio(project: Project, reference: Project = clean, new_rows: Library = library) -> float:
        pairs = zip(project.deployed[-WEEKS:], reference.deployed[-WEEKS:], strict=True)
        if len(answered := list(filter(all, pairs))) < WEEKS:
            print(f"No job was current in {WEEKS - len(answered)} week(s), which are not scored")
        polled, without = zip(*answered, strict=True)
        return mean_loss(polled, new_rows) / mean_loss(without, new_rows)

    def broken(batch: Library) -> Library:
        return with_values(batch, member, rng.permutation(batch.predictions[member]))

    labels, ends = first.labels, library.labels.min() + library.labels.max()
    for fault, batch in {
        "flipped labels": replace(first, labels=ends - labels),
        "all-zero labels": replace(first, labels=0 * labels),
        "labels joined to the wrong rows": replace(first, labels=rng.permutation(labels)),
        "a column equal to the label": leaking(first, middling, 1),
    }.items():
        yield fault, ratio(start(upload).add(batch, *rest))
    # What the labels' faults must cost: the rows that they spoil are lost.
    skipping = start(upload).add(*rest)
    skipping.deployed.insert(1, skipping.deployed[0])
    yield "for comparison, a week that is never sent", ratio(skipping)
    yield "a leak in the upload", ratio(start(leaking(upload, middling, 0.9)).add(first, *rest))

    others = models != middling
    backfill = only(leaking(library.take(np.concatenate(rows[:2])), middling, IN_SAMPLE), ~others)
    project = start(only(upload, others)).add(only(first, others)).add(backfill, what="models")
    yield "a model backfilled on its training rows", ratio(project.add(*rest))

    never = [only(week, models != member) for week in weeks]
    project = start(upload).add(*map(broken, weeks[1:]))
    yield "a broken member", ratio(project, start(never[0]).add(*never[1:]), broken(library))

    world = drifted(library, rng)
    project = start(upload).add(*map(world.take, rows[1:]))
    fresh = start(world.take(np.concatenate(rows[1:]))).deployed
    yield "lasting drift", mean_loss(project.deployed[-1:], world) / mean_loss(fresh, world)


def through_http(start, named: dict[str, Library], seed: int) -> None:
    ratios, held, changes = defaultdict(dict), defaultdict(int), np.zeros(2, int)
    for name, library in named.items():
        rng = np.random.default_rng(seed)
        rows = [rng.integers(library.rows, size=size) for size in [UPLOAD] + [BATCH] * WEEKS]
        upload = library.take(rows[0])
        clean, unchecked = start(upload).add(*map(library.take, rows[1:])), start(upload)
        for week in range(WEEKS):  # One upload of all the rows so far has no batches to check.
            unchecked.upload(library.take(np.concatenate(rows[: week + 2])))
        changes += [member_changes(clean), member_changes(unchecked)]
        later = [library.take(rng.integers(library.rows, size=size)) for size in CLEAN_SIZES]
        held[name] = clean.held + start(upload).add(*later).held
        for fault, ratio in faults(start, library, rows, clean, rng):
            ratios[fault][name] = ratio
        print(name, *(f"{own[name]:.3f}" for own in ratios.values()), file=sys.stderr)
    for fault, own in ratios.items():
        worst = max(own, key=own.get)
        print(f"{fault}: {gmean(list(own.values())):.3f}, at most {own[worst]:.3f} ({worst})")
    print(f"Clean weeks held: {sum(held.values())} of {len(held) * (WEEKS + len(CLEAN_SIZES))}")
    print(f"Changes of members in clean weeks: {changes[0]}, and {changes[1]} without the checks")


def alarms(batches: list[Library]) -> np.ndarray:
    """By the checks alone: the weeks, those that are held, and those with a model benched."""
    profiles = [profile(batch, find_findings(batch)) for batch in batches]
    reviews = [review(profiles[: week + 1], {}) for week in range(1, len(batches))]
    counts = [(1, any(f.blocking for f in r.findings), bool(r.benched)) for r in reviews]
    return np.sum(counts, axis=0)


def false_alarms(named: dict[str, Library], forecasts: list[Path], seed: int) -> None:
    rng, counts = np.random.default_rng(seed), {}
    for size in sorted((BATCH, *CLEAN_SIZES)):
        counts[f"{size} rows"] = sum(
            alarms([own.take(rng.integers(own.rows, size=n)) for n in [UPLOAD] + [size] * 12])
            for own in named.values()
        )
    for path in forecasts:
        if (library := load(path)).times is not None:
            is_daily = library.times.max() > 365
            week = (library.times // (7 if is_daily else 1) - 3).clip(0)  # 4 make the upload
            batches = [library.take(np.flatnonzero(week == own)) for own in np.unique(week)]
            counts[path.stem] = alarms(batches)
    for name, (weeks, held, benched) in counts.items():
        print(f"{name}: of {weeks} clean weeks, {held} are held and {benched} bench a model")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with libraries/ and outside/")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=["alarms", "http"], help="default: both parts")
    parser.add_argument("--every", type=int, default=1, help="take every nth library, by name")
    arguments = parser.parse_args()
    named = dict(sorted(libraries(arguments.data).items())[:: arguments.every])
    if arguments.only != "http":
        forecasts = sorted(arguments.data.glob("outside/*.npz")) if arguments.data else []
        false_alarms(named, forecasts, arguments.seed)
    if arguments.only != "alarms":
        with (
            tempfile.TemporaryDirectory() as home,
            embedded(Path(home), max_upload_bytes=10**9) as client,
        ):
            through_http(lambda upload: Project(client, upload), named, arguments.seed)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
