"""`qprune inspect`: how files are read."""

from qprune.cli.errors import exit_on_error
from qprune.cli.options import AsJson, Files, Labels, OptionsJson


def inspect(
    files: Files, labels: Labels = None, options: OptionsJson = "{}", as_json: AsJson = False
) -> None:
    """Show how files are read: the task, the classes, the models and every guess."""
    from rich.table import Column

    from qprune.cli.parsing import parse_options
    from qprune.cli.terminal import print_findings, print_json, print_notes, print_table, say
    from qprune.engine.numerals import number
    from qprune.engine.spec.metrics import METRICS
    from qprune.engine.summary import summarise
    from qprune.errors import listing
    from qprune.formats.pipeline import read_values

    with exit_on_error():
        reading = read_values(files, labels, parse_options(options))
    summary, report = summarise(reading.library), reading.report
    if as_json:
        read = {"report": report.model_dump(), "options": reading.options.model_dump(mode="json")}
        print_json(summary.model_dump(mode="json") | read)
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
    say("")
    metrics = list(models[0].scores)
    higher = METRICS[metrics[0]].higher_is_better
    ranked = sorted(models, key=lambda m: m.scores[metrics[0]], reverse=higher)
    if summary.has_gaps:
        ranked.sort(key=lambda m: m.comparable_loss or 0)
    gaps = ["share", "comparable_loss"] if summary.has_gaps else []
    print_table(
        [
            Column("model", overflow="fold"),
            *(Column(name, justify="right", no_wrap=True) for name in (*metrics, *gaps, "cost")),
            Column("candidate"),
        ],
        [
            [
                model.name,
                *(number(model.scores[metric]) for metric in metrics),
                *(number(getattr(model, name)) for name in gaps),
                number(model.cost),
                "yes" if model.candidate else "only if named",
            ]
            for model in ranked
        ],
    )
    if report.notes or report.warnings:
        say("")
    print_notes(report.notes)
    print_findings(report.findings)
