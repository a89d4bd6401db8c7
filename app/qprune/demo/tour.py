"""Send a library to a server as any client would, and show what comes back."""

from pathlib import Path

from rich.console import Console
from rich.table import Column, Table

from qprune.client.client import Client
from qprune.client.errors import ServerError
from qprune.demo.training import train_library
from qprune.engine.recipe import Recipe
from qprune.engine.results import Result

MAX_MEMBERS = 5


class _LocalClient(Client):
    """The server is on this machine, so a proxy in the environment must not be asked for it."""

    _trust_env = False


def run(url: str) -> None:
    """Show one job from upload to answer. A failure is printed, and the server goes on."""
    console = Console(highlight=False, markup=False, soft_wrap=True)
    url = url.rstrip("/")
    with _LocalClient(url, api_key="", retries=0) as client:
        try:
            _tour(client, console, url)
        except ServerError as error:
            console.print(f"The demo stopped: {error}", style="red")


def _tour(client: Client, console: Console, url: str) -> None:
    console.print("\nTraining models on scikit-learn's breast cancer data ...", style="bold")
    library = train_library()
    dataset = client.upload(
        dict(zip(library.models, library.predictions, strict=True)),
        [library.classes[label] for label in library.labels],
        name="breast cancer (demo)",
        positive_class=library.classes[1],
        costs=library.costs,
    )
    console.print(
        f"Uploaded the out-of-fold predictions of {len(library.models)} models "
        f"for {library.rows} rows as {dataset.id}."
    )

    job = client.submit(dataset.id, max_members=MAX_MEMBERS, name="demo")
    path, metric = f"/v1/jobs/{job.id}", str(job.spec.metric)
    console.print(f"\nSearching for the best ensemble of at most {MAX_MEMBERS} ...", style="bold")
    console.print("(A new install compiles its kernels before the first job.)", style="dim")
    for snapshot in client.snapshots(job.id):
        console.print(
            f"  snapshot {snapshot.seq}  episode {snapshot.episode:>5}  "
            f"{metric} {snapshot.score:.4f}  {_names(snapshot.ensemble)}"
        )

    result = client.result(job.id)
    console.print()
    console.print(_comparison(result, metric), soft_wrap=False)
    console.print(_front(result, metric), soft_wrap=False)
    console.print(
        "Cost is measured prediction time, in microseconds a row. The scores come from the\n"
        "rows that chose the ensemble, so expect less on new ones.",
        style="dim",
    )
    console.print()
    console.print(_reasons(result, metric), soft_wrap=False)
    if result.estimate is not None:
        console.print(f"\nVerdict: {result.estimate.verdict}", style="bold")
    console.print(result.conclusion)
    console.print("\nThe server keeps running until Ctrl-C. Try next:", style="bold")
    console.print(f"  curl {url}{path}/result")
    console.print(f"  curl '{url}{path}/q-table?limit=5'")
    sample = "examples/oof.csv" if Path("examples/oof.csv").exists() else "YOUR_FILE.csv"
    console.print(f"  curl -F predictions=@{sample} '{url}/v1/jobs?wait=30'")
    console.print(f"  {url}/docs in a browser\n")


def _comparison(result: Result, metric: str) -> Table:
    best, single, every = result.best, result.baselines.best_single, result.baselines.all_models
    numbers = (Column(name, justify="right") for name in (metric, "size", "cost"))
    table = Table("", *numbers, "members")
    for name, score, size, cost, members in (
        ("ensemble", best.score, best.ensemble.size, best.ensemble.cost, _names(best.ensemble)),
        ("best single", single.score, single.size, single.cost, single.model),
        ("all models", every.score, every.size, every.cost, ""),
    ):
        style = "bold" if name == "ensemble" else None
        table.add_row(name, f"{score:.4f}", str(size), f"{cost:.1f}", members, style=style)
    return table


def _front(result: Result, metric: str) -> Table:
    numbers = (Column(name, justify="right") for name in (metric, "size", "cost"))
    table = Table("pick", *numbers, "members", title="The front: other trades of score for cost")
    for point in result.front:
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
