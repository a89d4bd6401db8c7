"""`qprune select`: from files to an ensemble, in this process or on a server."""

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from qprune.cli.errors import BLOCKED, exit_on_error, fail
from qprune.cli.options import SERVER_HELP, AsJson, Labels, OptionsJson
from qprune.cli.output import check_out, writing

if TYPE_CHECKING:
    from qprune.selection import Selection

INTERRUPTED = 130
_OPTIONS_FOR_NEW_ROWS = {
    "model_column",
    "encoding",
    "separator",
    "decimal",
    "header_row",
    "score_of",
    "keep_columns",
    "hub_target",
}


def _search(help: str, **more: Any) -> Any:
    return typer.Option(help=help, rich_help_panel="The search", **more)


def _limit(help: str, **more: Any) -> Any:
    return typer.Option(help=help, rich_help_panel="Limits", **more)


def _deployment(help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Keep or switch", **more)


def select(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="FILES", help="Files or folders of predictions.")
    ] = None,
    labels: Labels = None,
    options: OptionsJson = "{}",
    out: Annotated[Path | None, typer.Option(help="Save the ensemble here, as JSON.")] = None,
    pick: Annotated[
        Literal["best", "best_single"], typer.Option(help="Which ensemble --out saves.")
    ] = "best",
    force: Annotated[
        bool,
        typer.Option("--force", help="Replace --out and exit with 0 despite a blocking finding."),
    ] = False,
    as_json: AsJson = False,
    server: Annotated[str | None, typer.Option(metavar="URL", help=SERVER_HELP)] = None,
    dataset: Annotated[
        str | None, typer.Option(metavar="ID", help="A dataset on --server, in place of FILES.")
    ] = None,
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="The job's name.")] = None,
    callback_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="An address for --server to notify when the job ends."),
    ] = None,
    method: Annotated[
        str | None,
        _search("Such as auto, lattice, eprl or forward_selection.", show_default="auto"),
    ] = None,
    param: Annotated[
        list[str] | None,
        _search("A parameter of the method. Can be repeated.", metavar="NAME=VALUE"),
    ] = None,
    metric: Annotated[
        str | None,
        _search("Such as log_loss, roc_auc or rmse.", show_default="depends on the method"),
    ] = None,
    operating_point: Annotated[
        str | None,
        _search(
            "How probabilities become decisions: min_precision=P, min_recall=R, alert_rate=A, "
            'or JSON such as {"error_costs": {"TRUE": {"PREDICTED": 5}}}.',
            metavar="RULE",
            show_default="what suits the metric",
        ),
    ] = None,
    seed: Annotated[int, _search("The same seed gives the same ensemble.")] = 0,
    baseline: Annotated[
        str | None,
        _search(
            "What to compare the answer with: a model's name, or a saved ensemble's .json file.",
            show_default="the best single model",
        ),
    ] = None,
    refit_baseline: Annotated[
        bool,
        _search(
            "Refit a --baseline ensemble in each fold. Turn off if it was chosen on other rows."
        ),
    ] = True,
    estimate: Annotated[
        bool | None,
        _search(
            "Cross-validate the selection, to estimate the score on new rows.",
            show_default="on for auto and cascade",
        ),
    ] = None,
    scale_series: Annotated[
        bool | None,
        _search("For forecasts: scale each series' errors, so that large ones do not dominate."),
    ] = None,
    threads: Annotated[int, _search("Threads to use on large inputs.", metavar="N")] = 1,
    max_members: Annotated[int | None, _limit("The most models that may run.", metavar="N")] = None,
    max_cost: Annotated[
        float | None,
        _limit(
            "The most that the models may cost together. Give `costs` in --options.", metavar="COST"
        ),
    ] = None,
    time_limit: Annotated[
        float | None,
        _limit("Stop the search after this long, and keep its best ensemble.", metavar="SECONDS"),
    ] = None,
    include: Annotated[
        list[str] | None, _limit("Always use this model. Can be repeated.", metavar="MODEL")
    ] = None,
    exclude: Annotated[
        list[str] | None, _limit("Never use this model. Can be repeated.", metavar="MODEL")
    ] = None,
    candidates: Annotated[
        list[str] | None,
        _limit("Choose only among the models named. Can be repeated.", metavar="MODEL"),
    ] = None,
    incumbent: Annotated[
        str | None,
        _deployment(
            "The ensemble that is deployed now, which stays unless a change is worth making. Give "
            "its file or, with --server, its job's id.",
            metavar="RECIPE",
            show_default="the project's current job",
        ),
    ] = None,
    no_incumbent: Annotated[
        bool, _deployment("Ignore the project's current ensemble.", "--no-incumbent")
    ] = False,
    project: Annotated[
        str | None, _deployment("Add the job to this project on --server.", metavar="NAME")
    ] = None,
    clear: Annotated[
        list[str] | None,
        _deployment(
            "Drop a setting that --project would pass on, such as max-cost. Can be repeated.",
            metavar="NAME",
        ),
    ] = None,
) -> None:
    """Choose an ensemble from validation predictions. Ctrl-C keeps the best so far."""
    from qprune.cli.parsing import parse_operating_point, parse_options, parse_params
    from qprune.cli.terminal import console, print_findings, print_json, print_notes, say
    from qprune.cli.watching import Watcher
    from qprune.client.errors import ConflictError
    from qprune.engine.recipe import Recipe
    from qprune.selection import display

    if not files and dataset is None:
        raise typer.BadParameter("give files, or --dataset with --server.", param_hint="FILES")
    if dataset is not None and server is None:
        fail("--dataset names a dataset on a server. Add --server.")
    if dataset is not None and (files or labels or options != "{}"):
        fail("--dataset is on the server already. Leave out FILES, --labels and --options.")
    if incumbent is not None and no_incumbent:
        fail("--incumbent and --no-incumbent contradict each other. Leave one out.")
    if clear and project is None:
        fail("--clear drops a project's setting. Add --project, or leave out --clear.")
    if server is not None and threads != 1:
        fail("a server sets its own threads. Leave out --threads or --server.")
    if pick != "best" and not out:
        fail("--pick chooses the recipe that --out saves. Add --out, or leave out --pick.")
    if out:
        check_out(out, [*(files or ()), labels])
    with exit_on_error(), Watcher() as watcher:
        is_recipe = baseline is not None and baseline.lower().endswith(".json")
        flags: dict[str, Any] = {
            "method": method,
            "params": parse_params(param, "--param episodes=500") if param else None,
            "metric": metric,
            "seed": seed,
            "baseline": Recipe.load(Path(baseline)) if baseline and is_recipe else baseline,
            "estimate": estimate,
            "max_members": max_members,
            "max_cost": max_cost,
            "time_limit": time_limit,
            "include": include or None,
            "exclude": exclude or None,
            "candidates": candidates or None,
            "operating_point": operating_point and parse_operating_point(operating_point),
            "scale_series": scale_series,
            "refit_baseline": refit_baseline,
            "name": name,
            "project": project,
            "callback_url": callback_url,
        }
        arguments = parse_options(options).model_dump(exclude_unset=True) | _to_send(
            flags, clear or []
        )
        if incumbent is not None or no_incumbent:
            arguments["incumbent"] = incumbent
        if server is None:
            from qprune.local import select as select_locally

            result = select_locally(files, labels, threads=threads, watch=watcher, **arguments)
        else:
            from qprune.client.client import Client

            with Client(server) as client:
                try:
                    if dataset is None:
                        result = client.select(files, labels, watch=watcher, **arguments)
                    else:
                        result = client.wait(client.submit(dataset, **arguments).id, watcher)
                except ConflictError:
                    if not watcher.interrupted:
                        raise
                    say("The job was cancelled before it had an ensemble.", stderr=True)
                    raise typer.Exit(INTERRUPTED) from None
    blocked = not force and _is_blocked(result, pick)
    is_spared = blocked and out is not None and out.is_file()
    # The recipe is saved first, so that a closed pipe cannot lose it.
    try:
        if out and not is_spared:
            with writing(out):
                result.save(out, pick)
    finally:
        print_notes(result.report.notes, stderr=True)
        print_findings(result.findings, stderr=True)
        if as_json:
            print_json(result.model_dump(mode="json"))
        else:
            console().print(display.for_terminal(result, result.spec))
    if result.job_id:
        say(f"The server keeps this as {result.job_id}.", stderr=True)
    if result.decision and result.decision.action == "hold":
        say(f"The job is held, so the project {project} does not deploy it.", "yellow", stderr=True)
    if is_spared:
        say(
            f"A finding blocks this answer, so {out} is unchanged. --force replaces it.",
            stderr=True,
        )
    elif out:
        saved = "the recipe" if pick == "best" else "the best single model's recipe"
        say(f"Saved {saved}. To apply it: {_predict_command(result, pick, out)}", stderr=True)
    if result.stop_reason == "cancelled":
        raise typer.Exit(INTERRUPTED)
    if blocked:
        raise typer.Exit(BLOCKED)


def _to_send(flags: dict[str, Any], clear: list[str]) -> dict[str, Any]:
    """The flags that were given, and a null for each setting to clear. A project sets the rest."""
    from qprune.errors import unknown

    given = {name: value for name, value in flags.items() if value is not None}
    for typed in clear:
        if (name := typed.replace("-", "_")) not in flags:
            raise unknown("--clear", "setting", typed, list(flags))
        if flags[name] is not None:
            fail(f"--clear {typed} names a setting that this command sets. Leave one out.")
        given[name] = None
    return given


def _is_blocked(result: "Selection", pick: str) -> bool:
    """To pick the best single model is the remedy for an answer that loses to it."""
    remedied = ("worse_than_baseline", [result.baselines.best_single.model])
    return any(pick == "best" or (f.code, f.models) != remedied for f in result.blocking)


def _predict_command(result: "Selection", pick: str, out: Path) -> str:
    """With the options that a recipe, which takes probabilities in its own order, leaves out."""
    read, recipe = result.options, result.recipe(pick)
    needed: dict[str, Any] = {}
    members = [member.model for member in recipe.members]
    scales = {name: read.values_by_model.get(name, read.values) for name in members}
    if unusual := {k: v for k, v in scales.items() if v not in (None, "probabilities")}:
        needed["values_by_model"] = unusual
    if read.classes and tuple(read.classes) != recipe.classes:
        needed["classes"] = read.classes
    if read.quantiles and tuple(read.quantiles) != recipe.quantiles:
        needed["quantiles"] = read.quantiles
    needed |= read.model_dump(include=_OPTIONS_FOR_NEW_ROWS, exclude_defaults=True)
    if read.id_column not in (None, "", "id"):
        needed["id_column"] = read.id_column
    options = ["--options", json.dumps(needed)] if needed else []
    return shlex.join(["qprune", "predict", str(out), "FILES", *options])
