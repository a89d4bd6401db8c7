"""`qprune select`: from files to an ensemble, in this process or on a server."""

import json
import shlex
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import qprune
from qprune.cli import output
from qprune.cli.options import FILES, SERVER, AsJson, Labels, OptionsJson, option
from qprune.cli.output import check_out, fail, say
from qprune.cli.parsing import parse_operating_point, parse_options, parse_params
from qprune.errors import unknown

_search = partial(option, rich_help_panel="The search")
_limit = partial(option, rich_help_panel="Limits")
_deployment = partial(option, rich_help_panel="Keep or switch")
Names = list[str] | None


def select(
    context: typer.Context,
    files: Annotated[list[Path] | None, FILES] = None,
    labels: Labels = None,
    options: OptionsJson = None,
    out: Annotated[Path | None, option("Save the ensemble here, as JSON.")] = None,
    pick: Annotated[Literal["best", "best_single"], option("Which ensemble --out saves.")] = "best",
    force: Annotated[
        bool, option("Replace --out and exit with 0 despite a blocking finding.", names=["--force"])
    ] = False,
    as_json: AsJson = False,
    server: Annotated[str | None, SERVER] = None,
    dataset: Annotated[str | None, option("A dataset on --server, instead of FILES.", "ID")] = None,
    name: Annotated[str | None, option("The job's name.", "TEXT")] = None,
    callback_url: Annotated[
        str | None, option("An address for --server to notify when the job ends.", "URL")
    ] = None,
    method: Annotated[str | None, _search("Such as auto (the default), lattice or eprl.")] = None,
    param: Annotated[Names, _search("A method's parameter. Can be repeated.", "NAME=VALUE")] = None,
    metric: Annotated[str | None, _search("Such as roc_auc. The method has a default.")] = None,
    operating_point: Annotated[
        str | None,
        _search(
            "How probabilities become decisions: min_precision=P, min_recall=R, alert_rate=A, "
            'or JSON such as {"error_costs": {"TRUE": {"PREDICTED": 5}}}.',
            "RULE",
            show_default="what suits the metric",
        ),
    ] = None,
    seed: Annotated[int, _search("The same seed gives the same ensemble.")] = 0,
    baseline: Annotated[
        str | None,
        _search("A model, or a recipe's .json file, to compare with. Default: the best model."),
    ] = None,
    refit_baseline: Annotated[
        bool, _search("Refit a --baseline recipe in each fold. Turn off if other rows chose it.")
    ] = True,
    estimate: Annotated[
        bool | None, _search("Estimate the score on new rows. Default: on for auto and cascade.")
    ] = None,
    scale_series: Annotated[
        bool | None, _search("Scale each series' errors, so that large series do not dominate.")
    ] = None,
    threads: Annotated[int, _search("Threads to use on large inputs.", "N")] = 1,
    max_members: Annotated[int | None, _limit("The most models that may run.", "N")] = None,
    max_cost: Annotated[
        float | None, _limit("The most the models may cost. Give `costs` in --options.", "COST")
    ] = None,
    time_limit: Annotated[
        float | None, _limit("Stop the search after this long, and keep its best.", "SECONDS")
    ] = None,
    include: Annotated[Names, _limit("Always use this model. Can be repeated.", "MODEL")] = None,
    exclude: Annotated[Names, _limit("Never use this model. Can be repeated.", "MODEL")] = None,
    candidates: Annotated[Names, _limit("Use only these models. Can be repeated.", "MODEL")] = None,
    incumbent: Annotated[
        str | None,
        _deployment(
            "The ensemble that is deployed now, which stays unless a change is worth making. Give "
            "its file or, with --server, its job's id.",
            "RECIPE",
            show_default="the project's current job",
        ),
    ] = None,
    no_incumbent: Annotated[
        bool, _deployment("Ignore the project's current ensemble.", names=["--no-incumbent"])
    ] = False,
    project: Annotated[str | None, _deployment("The project to join on --server.", "NAME")] = None,
    clear: Annotated[
        Names, _deployment("Drop a project's setting, such as max-cost. Can be repeated.", "NAME")
    ] = None,
) -> None:
    """Choose an ensemble from validation predictions. Ctrl-C keeps the best so far."""
    from qprune.cli.watching import Watcher

    if not files and dataset is None:
        raise typer.BadParameter("give files, or --dataset with --server.", param_hint="FILES")
    if dataset is not None and server is None:
        fail("--dataset names a dataset on a server. Add --server.")
    if dataset is not None and (files or labels or parse_options(options)):
        fail("--dataset is on the server already. Leave out FILES, --labels and --options.")
    if incumbent is not None and no_incumbent:
        fail("--incumbent and --no-incumbent contradict each other. Leave one out.")
    if clear and project is None:
        fail("--clear drops a project's setting. Add --project, or leave out --clear.")
    if server is not None and threads != 1:
        fail("a server sets its own threads. Leave out --threads or --server.")
    if pick != "best" and not out:
        fail("--pick chooses the recipe that --out saves. Add --out, or leave out --pick.")
    check_out(out, labels, *files or ())
    arguments = parse_options(options) | _spec(context.params)
    with Watcher() as watcher:
        if server is None:
            result = qprune.select(files, labels, threads=threads, watch=watcher, **arguments)
        else:
            with qprune.Client(server) as client:
                try:
                    if dataset is None:
                        result = client.select(files, labels, watch=watcher, **arguments)
                    else:
                        result = client.wait(client.submit(dataset, **arguments).id, watcher)
                except qprune.ConflictError:
                    if not watcher.interrupted:
                        raise
                    say("The job was cancelled before it had an ensemble.", stderr=True)
                    raise typer.Exit(output.INTERRUPTED) from None
    blocked = not force and _is_blocked(result, pick)
    keeps_out = blocked and out is not None and out.is_file()
    # The recipe is saved first, so that a closed pipe cannot lose it.
    try:
        if out and not keeps_out:
            with output.writing(out):
                result.save(out, pick)
    finally:
        _print_result(result, as_json)
    if keeps_out:
        say(f"A finding blocks this answer, so {out} is kept. --force replaces it.", stderr=True)
    elif out:
        saved = "the recipe" if pick == "best" else "the best single model's recipe"
        say(f"Saved {saved}. To apply it: {_predict_command(result, pick, out)}", stderr=True)
    if result.stop_reason == "cancelled":
        raise typer.Exit(output.INTERRUPTED)
    if blocked:
        raise typer.Exit(output.BLOCKED)


def _spec(flags: dict[str, Any]) -> dict[str, Any]:
    """The fields of a job's spec that the flags of the same names set. A project sets the rest."""
    from qprune.spec import Spec

    unset: tuple[object, ...] = (None, (), [])
    spec = {name: flags[name] for name in Spec.model_fields if flags.get(name) not in unset}
    if flags["param"]:
        spec["params"] = parse_params(flags["param"], "--param episodes=500")
    if "operating_point" in spec:
        spec["operating_point"] = parse_operating_point(spec["operating_point"])
    if spec.get("baseline", "").lower().endswith(".json"):
        spec["baseline"] = Path(spec["baseline"])
    if flags["no_incumbent"]:
        spec["incumbent"] = None
    settings = ["params", *(name for name in Spec.model_fields if name in flags)]
    for typed in flags["clear"] or ():
        if (name := typed.replace("-", "_")) not in settings:
            raise unknown("--clear", "setting", typed, settings)
        if spec.get(name) is not None:
            fail(f"--clear {typed} names a setting that this command sets. Leave one out.")
        spec[name] = None
    return spec


def _is_blocked(result: "qprune.Selection", pick: str) -> bool:
    """To pick the best single model is the remedy for an answer that loses to it."""
    remedied = ("worse_than_baseline", [result.baselines.best_single.model])
    return any(pick == "best" or (f.code, f.models) != remedied for f in result.blocking)


def _print_result(result: "qprune.Selection", as_json: bool) -> None:
    """The answer goes to standard output, and all else to standard error."""
    output.print_report(result.report.model_copy(update={"findings": result.findings}))
    if as_json:
        output.print_json(result)
    else:
        output.console().print(result.model_copy(update={"findings": []}))
    if result.job_id:
        say(f"The server keeps this as {result.job_id}.", stderr=True)
    if result.decision and result.decision.action == "hold":
        say(f"The job is held, so {result.spec.project} does not deploy it.", "yellow", stderr=True)


def _predict_command(result: "qprune.Selection", pick: str, out: Path) -> str:
    """With the options that a recipe, which takes probabilities in its own order, leaves out."""
    read, recipe = result.options, result.recipe(pick)
    of_text = {"encoding", "separator", "decimal", "header_row"}
    of_layout = {"model_column", "score_of", "keep_columns", "hub_target"}
    needed = read.model_dump(include=of_text | of_layout, exclude_defaults=True)
    scales = {m.model: read.values_by_model.get(m.model, read.values) for m in recipe.lineup}
    if unusual := {k: v for k, v in scales.items() if v not in (None, "probabilities")}:
        needed["values_by_model"] = unusual
    if read.classes and tuple(read.classes) != recipe.classes:
        needed["classes"] = read.classes
    if read.quantiles and tuple(read.quantiles) != recipe.quantiles:
        needed["quantiles"] = read.quantiles
    if read.id_column not in (None, "", "id"):
        needed["id_column"] = read.id_column
    options = ["--options", json.dumps(needed)] if needed else []
    return shlex.join(["qprune", "predict", str(out), "FILES", *options])
