"""Send a library to a server as any client would, and show what comes back."""

import json
from pathlib import Path

import numpy as np
from pydantic import BaseModel
from rich.console import Console
from rich.table import Column, Table
from sklearn.metrics import log_loss

from qprune.client.client import Client
from qprune.client.errors import ServerError
from qprune.demo.training import TestSet, train_digits
from qprune.engine.arrays import Floats
from qprune.engine.recipe import Recipe
from qprune.engine.results import Result

SAMPLE = Path("examples/digits.csv.gz")


class _Predictions(BaseModel):
    probabilities: list[list[float]]


class _LocalClient(Client):
    """The server is on this machine, so a proxy in the environment must not be asked for it."""

    _trust_env = False

    def predict(self, job_id: str, pick: str, predictions: dict[str, Floats]) -> Floats:
        """The probabilities that one of a job's ensembles gives to new rows."""
        body = json.dumps({"predictions": predictions}, default=np.ndarray.tolist)
        path = f"/v1/jobs/{job_id}/predict?pick={pick}"
        answer = self._server.create(_Predictions, path, body, {"Content-Type": "application/json"})
        return np.array(answer.probabilities)


def run(url: str) -> None:
    """Show one job from upload to answer. A failure is printed, and the server goes on."""
    console = Console(highlight=False, markup=False, soft_wrap=True)
    url = url.rstrip("/")
    with _LocalClient(url, api_key="", retries=0) as client:
        try:
            _tour(client, console, url)
        except ServerError as error:
            console.print(f"The demo stopped: {error}", style="red")


def _tour(client: _LocalClient, console: Console, url: str) -> None:
    console.print("\nTraining models on scikit-learn's handwritten digits ...", style="bold")
    library, test = train_digits()
    dataset = client.upload(
        dict(zip(library.models, library.predictions, strict=True)),
        [library.classes[label] for label in library.labels],
        name="handwritten digits (demo)",
        costs=library.costs,
    )
    console.print(
        f"Uploaded the out-of-fold predictions of {len(library.models)} models "
        f"for {library.rows} rows as {dataset.id}.\n"
        f"Another {len(test.labels)} rows are kept back, to test the answer."
    )

    job = client.submit(dataset.id, name="demo")
    path, metric = f"/v1/jobs/{job.id}", str(job.spec.metric)
    console.print("\nSearching for the ensemble worth deploying ...", style="bold")
    console.print("(A new installation first compiles its numerical code, once.)", style="dim")
    for snapshot in client.snapshots(job.id):
        console.print(
            f"  snapshot {snapshot.seq}  episode {snapshot.episode:>5}  "
            f"{metric} {snapshot.score:.4f}  {_names(snapshot.ensemble)}"
        )

    result = client.result(job.id)
    console.print()
    console.print(result, soft_wrap=False)
    console.print(_front(result, metric), soft_wrap=False)
    console.print(
        "Cost is measured prediction time, in microseconds per row. The tables' scores are\n"
        "optimistic, because the ensemble was chosen on the same rows.",
        style="dim",
    )
    console.print()
    console.print(_reasons(result, metric), soft_wrap=False)
    console.print()
    console.print(_test_scores(client, dataset.id, job.id, test), soft_wrap=False)
    console.print("\nThe server keeps running until Ctrl-C. Try next:", style="bold")
    console.print(f"  curl {url}{path}/result")
    console.print(f"  curl '{url}{path}/q-table?limit=5'")
    sample = SAMPLE if SAMPLE.exists() else "YOUR_FILE.csv"
    console.print(f"  curl -F predictions=@{sample} '{url}/v1/jobs?wait=30'")
    console.print(f"  {url}/docs in a browser\n")


def _test_scores(client: _LocalClient, dataset_id: str, job_id: str, test: TestSet) -> Table:
    """Score the answer and both baselines on new rows. The labels stay on this side."""
    mean = client.submit(dataset_id, method="all_models", name="demo: the mean of all models")
    numbers = (Column(name, justify="right") for name in ("log_loss", "errors", "size", "cost"))
    table = Table("", *numbers, title=f"On {len(test.labels)} rows that the search never saw")
    for name, job, pick in (
        ("ensemble", job_id, "best"),
        ("best single", job_id, "best_single"),
        ("all models", mean.id, "best"),
    ):
        recipe = client.wait(job).recipe(pick)
        members = {member.model: test.predictions[member.model] for member in recipe.members}
        probabilities = client.predict(job, pick, members)
        table.add_row(
            name,
            f"{log_loss(test.labels, probabilities):.4f}",
            str(np.sum(probabilities.argmax(1) != test.labels)),
            str(recipe.size),
            f"{recipe.cost:.1f}",
            style="bold" if name == "ensemble" else None,
        )
    return table


def _front(result: Result, metric: str) -> Table:
    numbers = (Column(name, justify="right") for name in (metric, "size", "cost"))
    table = Table("pick", *numbers, "members", title="The best ensemble found at each size")
    for point in (point for point in result.front if point.id.startswith("size-")):
        style = "bold" if point.ensemble == result.best.ensemble else None
        figures = f"{point.score:.4f}", str(point.size), f"{point.cost:.1f}"
        table.add_row(point.id, *figures, _names(point.ensemble), style=style)
    return table


def _reasons(result: Result, metric: str) -> Table:
    columns = Column("model", no_wrap=True), Column(metric, justify="right"), "why"
    table = Table(*columns, title="The members, then the models left out")
    for model in sorted(result.models, key=lambda model: not model.selected):
        score = "" if model.score is None else f"{model.score:.4f}"
        table.add_row(model.model, score, model.reason, style="bold" if model.selected else None)
    return table


def _names(recipe: Recipe) -> str:
    return ", ".join(member.model for member in recipe.members)
