"""The demo: train real models, send their predictions as any client would, and show the answer."""

from pathlib import Path

from rich.console import Console
from rich.table import Column, Table
from sklearn.metrics import log_loss

from qprune.client.client import Client
from qprune.client.errors import ServerError
from qprune.demo.training import train_digits
from qprune.engine.arrays import Array, Floats
from qprune.engine.recipe import Recipe
from qprune.selection import Selection

SAMPLE = Path("examples/digits.csv.gz")


class _LocalClient(Client):
    """The server is on this machine, so a proxy in the environment must not be asked for it."""

    _trust_env = False


def run(url: str) -> None:
    """Show one job from upload to answer. A failure is printed, and the server goes on."""
    console = Console(highlight=False, markup=False, soft_wrap=True)
    with _LocalClient(url, api_key="", retries=0) as client:
        try:
            _tour(client, console, url.rstrip("/"))
        except ServerError as error:
            console.print(f"The demo stopped: {error}", style="red")


def _tour(client: Client, console: Console, url: str) -> None:
    console.print("\nTraining models on scikit-learn's handwritten digits ...", style="bold")
    library, test_predictions, test_labels = train_digits()
    models = dict(zip(library.models, library.predictions, strict=True))
    digits = [library.classes[label] for label in library.labels]
    dataset = client.upload(models, digits, name="handwritten digits (demo)", costs=library.costs)
    console.print(
        f"Uploaded the out-of-fold predictions of {len(models)} models for {len(digits)} rows as "
        f"{dataset.id}.\nAnother {len(test_labels)} rows are kept back, to test the answer."
    )

    job = client.submit(dataset.id, name="demo")
    console.print("\nSearching for the ensemble worth deploying ...", style="bold")
    for snapshot in client.snapshots(job.id):
        console.print(
            f"  snapshot {snapshot.seq}  episode {snapshot.episode:>5}  "
            f"{job.spec.metric} {snapshot.score:.4f}  {_names(snapshot.ensemble)}"
        )

    result = client.result(job.id)
    mean = client.submit(dataset.id, method="all_models", name="demo: the mean of all models")
    recipes = {"ensemble": result.recipe(), "best single": result.recipe("best_single")}
    recipes["all models"] = client.wait(mean.id).recipe()
    test = _test_scores(recipes, test_predictions, test_labels)
    for part in (result, _front(result), _reasons(result), test):
        console.print("", part, soft_wrap=False)
    console.print("\nThe server keeps running until Ctrl-C. Try next:", style="bold")
    console.print(f"  curl {url}/v1/jobs/{job.id}/result")
    console.print(f"  curl '{url}/v1/jobs/{job.id}/q-table?limit=5'")
    sample = SAMPLE if SAMPLE.exists() else "YOUR_FILE.csv"
    console.print(f"  curl -F predictions=@{sample} '{url}/v1/jobs?wait=30'")
    console.print(f"  {url}/docs in a browser\n")


def _test_scores(recipes: dict[str, Recipe], new: dict[str, Floats], labels: Array) -> Table:
    """Score the answer and both baselines on new rows."""
    numbers = (Column(name, justify="right") for name in ("log_loss", "errors", "size", "cost"))
    table = Table("", *numbers, title=f"On {len(labels)} rows that the search never saw")
    for name, recipe in recipes.items():
        probabilities = recipe.predict_proba(new)
        loss, errors = log_loss(labels, probabilities), sum(probabilities.argmax(1) != labels)
        figures = f"{loss:.4f}", str(errors), str(recipe.size), f"{recipe.cost:.1f}"
        table.add_row(name, *figures, style="bold" if name == "ensemble" else None)
    return table


def _front(result: Selection) -> Table:
    numbers = (Column(str(name), justify="right") for name in (result.spec.metric, "size", "cost"))
    table = Table("pick", *numbers, "members", title="The best ensemble found at each size")
    table.caption = (
        "Cost is measured prediction time, in microseconds per row. The scores are optimistic, "
        "because the ensembles were chosen on the same rows."
    )
    for point in (point for point in result.front if point.id.startswith("size-")):
        style = "bold" if point.ensemble == result.best.ensemble else None
        figures = f"{point.score:.4f}", str(point.size), f"{point.cost:.1f}"
        table.add_row(point.id, *figures, _names(point.ensemble), style=style)
    return table


def _reasons(result: Selection) -> Table:
    columns = Column("model", no_wrap=True), Column(str(result.spec.metric), justify="right"), "why"
    table = Table(*columns, title="The members, then the models left out")
    for model in sorted(result.models, key=lambda model: not model.selected):
        score = "" if model.score is None else f"{model.score:.4f}"
        table.add_row(model.model, score, model.reason, style="bold" if model.selected else None)
    return table


def _names(recipe: Recipe) -> str:
    return ", ".join(member.model for member in recipe.members)
