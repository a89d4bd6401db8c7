"""`qprune compare`: methods against each other, on held-out rows."""

import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from qprune.cli.options import PROCESSES, OptionsJson, argument, default_processes, option
from qprune.cli.output import console, fail, make_folder, print_report, say, writing
from qprune.cli.parsing import parse_options, parse_params
from qprune.errors import InputError
from qprune.text import printable

if TYPE_CHECKING:
    from qprune.engine.library import Library
    from qprune.spec import Spec


def compare(
    paths: Annotated[
        list[Path], argument("A file or a folder of predictions for each library.", "LIBRARIES")
    ],
    method: Annotated[
        list[str] | None,
        option(
            "A method, such as auto or lattice:exploration=yule,epsilon=0.1. Can be repeated.",
            show_default="the usual ones that fit",
        ),
    ] = None,
    metric: Annotated[
        str | None,
        option("What to select and test by. Default: fmax, log_loss, accuracy, rmse or pinball."),
    ] = None,
    labels: Annotated[list[Path] | None, option("One file of labels, or one per library.")] = None,
    options: OptionsJson = None,
    test_share: Annotated[float, option("The share of rows to test on.")] = 0.5,
    selection_rows: Annotated[
        int | None, option("Select on this many rows from the top, and test on the rest.", min=1)
    ] = None,
    pool_step: Annotated[
        int | None, option("Models added to each pool. Default: 10, or more above 200.", min=1)
    ] = None,
    repeats: Annotated[int, option("Random splits and orders of the models to try.", min=1)] = 10,
    pick: Annotated[
        Literal["best", "policy"], option("Test the best ensemble seen, or the policy's choice.")
    ] = "best",
    seed: Annotated[int, option("The first repeat's seed.", min=0, max=2**62)] = 0,
    jobs: Annotated[int | None, option("Processes to use.", **PROCESSES)] = None,
    out: Annotated[Path, option("The folder for the results.")] = Path("comparison"),
) -> None:
    """Find out which method suits your libraries, by testing each on held-out rows."""
    from qprune.compare import report, results, trials

    if not 0 < test_share < 1:
        fail(f"--test-share is {test_share}. Give a share between 0 and 1.")
    protocol = trials.Protocol(repeats, pool_step, test_share, selection_rows, pick, seed)
    libraries = read_libraries(paths, labels or (), options)
    asked = {text: parse_method(text) for text in method or ()}
    specs = trials.choose_methods(asked, metric, libraries)
    make_folder(out)
    report.check_unused(out)
    try:
        done = trials.run_trials(libraries, specs, protocol, jobs or default_processes())
    except (BrokenExecutor, MemoryError):
        fail("a process died or ran out of memory. Try fewer --jobs.")
    found = results.Results(done)
    report.print_results(console(), found)
    with writing(out):
        report.write_results(out, found)
    say(stderr=True)
    say(f"The tables and pictures are in {str(out)!r}.", stderr=True)


def parse_method(text: str) -> "Spec":
    """Read `name` or `name:parameter=value,parameter=value`."""
    from qprune.spec import Spec

    method, _, rest = text.partition(":")
    pairs = re.sub(r"\s*([=,])\s*", r"\1", rest.strip()).split(",") if rest else []
    params = parse_params(pairs, "--method lattice:exploration=yule,epsilon=0.1")
    return Spec(method=method.strip(), params=params)


def read_libraries(
    paths: Sequence[Path], labels: Sequence[Path] = (), options: str | None = None
) -> dict[str, "Library"]:
    """Each library under its file's name. A folder's files make one library."""
    from qprune.formats.options import Options
    from qprune.formats.pipeline import read_values

    parsed = Options(**parse_options(options))
    if len(labels) not in (0, 1, len(paths)):
        fail(f"--labels is given {len(labels)} times. Give it once, or once for each library.")
    stems = Counter(path.stem for path in paths)
    libraries = {}
    for index, path in enumerate(paths):
        name = printable(path.stem if path.stem and stems[path.stem] == 1 else str(path))
        if name in libraries or path.resolve() in map(Path.resolve, paths[:index]):
            fail(f"{name!r} is given twice, which would count it twice. Give it once.")
        try:
            reading = read_values(path, labels[index % len(labels)] if labels else None, parsed)
        except InputError as error:
            fail(f"library {name!r}: {error}")
        print_report(reading.report, prefix=f"{name}: ")
        libraries[name] = reading.library
    return libraries
