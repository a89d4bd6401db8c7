"""Selection in the caller's own process."""

from typing import Any, Unpack

from qprune.engine.run import Run
from qprune.engine.summary import summarise
from qprune.errors import InputError
from qprune.export.source import Source
from qprune.formats.assembly.library import Reading
from qprune.formats.pipeline import read_values
from qprune.selection import Selection, Watch
from qprune.selection.arguments import SelectDict, split_arguments
from qprune.spec import Spec


def select(
    predictions: Any,
    labels: Any = None,
    *,
    threads: int = 1,
    watch: Watch | None = None,
    **arguments: Unpack[SelectDict],
) -> Selection:
    """Choose an ensemble, with no server.

    `predictions` is a mapping from model name to values, a data frame, an array or a path.
    `labels` may be left out if the predictions hold them. The other arguments are a job's spec
    (`method`, `params`, `metric`, `max_members`, …) and a dataset's options (`task`, `classes`,
    `costs`, …). On large inputs, `auto` uses up to `threads` threads.

    `watch(progress, best)` is called a few times a second. If it returns true, the search stops
    and keeps its best.

    Raises `InputError`, naming the fix, if the data or an argument is wrong.
    """
    spec, options = split_arguments(arguments)
    if threads < 1:
        raise InputError(f"`threads` is {threads}. Give 1 or more.")
    used = dict(spec.for_engine, name=spec.name)  # A name is only kept.
    for field, value in spec:
        if value is not None and used.get(field) is None:
            raise InputError(
                f"`{field}` needs a server when it is {value!r}. Use a `Client`, or leave it out. "
                "Without a server, give what is deployed as a recipe in `incumbent`."
            )
    return select_library(read_values(predictions, labels, options), spec, threads, watch)


def select_library(
    reading: Reading, spec: Spec, threads: int = 1, watch: Watch | None = None
) -> Selection:
    """Run a spec on a library to the end."""
    library, report, options = reading.library, reading.report, reading.options
    summary = summarise(library, threads)
    spec = spec.resolved(summary)
    run = Run(library, spec.for_engine, summary=summary, threads=threads, findings=report.findings)
    best = None
    while run.stop_reason is None:
        run.advance()
        if watch is not None:
            best = run.snapshot() or best
            if watch(run.progress, best) and not run.done:
                run.cancel()
    return Selection(
        **dict(Source(options).stamp(run.result())),
        spec=spec,
        progress=run.progress,
        search_seconds=run.search_seconds,
        stop_reason=run.stop_reason,
        report=report,
        options=options,
    )
