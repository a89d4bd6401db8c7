"""A platform's step after training: submit, poll, take the best at a deadline, and deploy it.

python examples/deploy_by_deadline.py examples/oof.csv --deadline 10 --out ensemble.json
"""

import argparse
import json
import sys
import time
from pathlib import Path

import qprune

UNFINISHED = ("queued", "running")


def submit(client, dataset, spec, deployed):
    """A job whose estimate compares it with the deployed recipe, if that fits the new models."""
    spec = {"estimate": True, **spec}
    if not deployed.exists():
        return client.submit(dataset.id, **spec)
    try:
        return client.submit(dataset.id, **{**spec, "baseline": qprune.Recipe.load(deployed)})
    except qprune.InputError as error:
        job = client.submit(dataset.id, **spec)  # Raises again if the fault is the spec's.
        print(f"Warning: {deployed} cannot be the baseline. {error}")
        return job


def best_by_deadline(client, predictions, spec, seconds, deployed):
    """The ended job. The upload and the queue count against `seconds`, unlike `time_limit`."""
    deadline = time.monotonic() + seconds
    job = submit(client, client.upload(predictions), spec, deployed)
    # A job that has not started has nothing to deploy, so its first snapshot is awaited even late.
    while job.status in UNFINISHED and (job.best is None or time.monotonic() < deadline):
        job = client.job(job.id, wait=0.5)
        if job.best is not None:
            print(f"{job.status}: {job.spec.metric} {job.best.score:.4f}")

    if job.status in UNFINISHED:
        job = client.cancel(job.id, wait=30)
    return job


def deploy(recipe, path):
    """Replace the recipe in one step, so that a serving process never reads half of it."""
    draft = path.with_name(f"{path.name}.new")
    recipe.save(draft)
    draft.replace(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("predictions", type=Path, help="validation predictions with their labels")
    parser.add_argument("--url", default="http://localhost:8000")
    parser.add_argument("--spec", type=json.loads, default={}, help="the job's spec, as JSON")
    parser.add_argument("--deadline", type=float, default=10, help="seconds")
    parser.add_argument("--out", type=Path, default=Path("ensemble.json"))
    args = parser.parse_args()

    try:
        with qprune.Client(args.url) as client:
            job = best_by_deadline(client, args.predictions, args.spec, args.deadline, args.out)
            if job.status == "failed" or job.best is None:
                sys.exit(f"Nothing was deployed: {job.error or 'the job ended with no ensemble'}")
            result = client.result(job.id)
    except (qprune.ServerError, qprune.InputError) as error:
        sys.exit(f"Nothing was deployed: {error}")

    print(result.conclusion)
    for finding in result.findings:
        print(f"{finding.heading}: {finding.message}")
    # A leak in the data blocks, and so does an answer that is worse than the baseline.
    if result.blocking:
        sys.exit(f"Nothing was deployed. {' '.join(found.message for found in result.blocking)}")
    recipe = result.recipe()
    deploy(recipe, args.out)
    models = [member.model for member in recipe.members] + list(recipe.requires)
    print(f"Deployed {args.out}. Keep serving: {', '.join(models)}.")


if __name__ == "__main__":
    main()
