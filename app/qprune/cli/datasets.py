"""`qprune inspect` and `qprune upload`: files as a dataset, here or on a server."""

from typing import Annotated

import qprune
from qprune.cli.options import LOCAL_SERVER, AsJson, Files, Labels, OptionsJson, Server, option
from qprune.cli.output import fail, print_json, print_report, print_table, say
from qprune.cli.parsing import parse_options
from qprune.errors import listing


def inspect(
    files: Files, labels: Labels = None, options: OptionsJson = None, as_json: AsJson = False
) -> None:
    """Show how files are read: the task, the classes, the models and every guess."""
    from qprune.engine.numerals import number
    from qprune.engine.spec.metrics import METRICS
    from qprune.engine.summary import summarise
    from qprune.formats.options import Options
    from qprune.formats.pipeline import read_values

    reading = read_values(files, labels, Options(**parse_options(options)))
    summary, report = summarise(reading.library), reading.report
    if as_json:
        print_json(summary.model_dump(mode="json") | {"report": report, "options": reading.options})
        return

    models = summary.models
    say(f"Task:    {summary.task}")
    say(f"Rows:    {summary.rows:,}")
    if summary.classes:
        positive = f" (positive: {summary.positive_class!r})" if summary.positive_class else ""
        say(f"Classes: {listing(summary.classes)}{positive}")
    if summary.quantiles:
        say(f"Levels:  {', '.join(f'{level:g}' for level in summary.quantiles)}")
    say(f"Models:  {len(models):,}, as {summary.values or 'numbers'} ({report.layout} layout)")
    say()
    metrics = list(models[0].scores)
    higher = METRICS[metrics[0]].higher_is_better
    ranked = sorted(models, key=lambda m: m.scores[metrics[0]], reverse=higher)
    if summary.has_gaps:
        ranked.sort(key=lambda m: m.comparable_loss or 0)
    numbers = metrics + (["share", "comparable_loss", "cost"] if summary.has_gaps else ["cost"])
    rows = [["model", *numbers, "candidate"]]
    for model in ranked:
        values = dict(model) | model.scores
        candidate = "yes" if model.candidate else "only if named"
        rows.append([model.name, *(number(values[name]) for name in numbers), candidate])
    print_table(rows, numbers=numbers)
    if report.notes or report.warnings:
        say()
    print_report(report, stderr=False)


def upload(
    files: Files,
    labels: Labels = None,
    options: OptionsJson = None,
    add_models_to: Annotated[str | None, option("Add the models to this dataset.", "ID")] = None,
    add_rows_to: Annotated[str | None, option("Add the rows to this dataset.", "ID")] = None,
    server: Server = LOCAL_SERVER,
    as_json: AsJson = False,
) -> None:
    """Store a dataset on a server, or add rows or models to one. Prints the new dataset's id."""
    if add_models_to is not None and add_rows_to is not None:
        fail("rows and models need separate uploads. Leave out --add-models-to or --add-rows-to.")
    with qprune.Client(server) as client:
        if add_models_to is not None:
            dataset = client.add_models(add_models_to, files, labels, **parse_options(options))
        elif add_rows_to is not None:
            dataset = client.add_rows(add_rows_to, files, labels, **parse_options(options))
        else:
            dataset = client.upload(files, labels, **parse_options(options))
    print_report(dataset.report)
    if as_json:
        print_json(dataset)
    else:
        say(f"Stored {len(dataset.models):,} models on {dataset.rows:,} rows.", stderr=True)
        say(dataset.id)
