"""Whether uploads saved by real tools are read right: each case is a folder with expected.json."""

import argparse
import json
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

if not __package__:  # run as a file
    sys.path[0] = str(Path(__file__).resolve().parent.parent)

from qprune.engine.recipe.inputs import class_key
from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.pipeline import read_values
from qprune.formats.tables.table import File
from tests.deployments import embedded


def upload(client, folder: Path, case: dict) -> dict | str:
    """The dataset as the service describes it, or the text of its refusal."""
    fields = [("predictions", name) for name in case["predictions"]]
    fields += [("labels", case["labels"])] if case["labels"] else []
    response = client.post(
        "/v1/datasets",
        files=[(field, (name, (folder / name).read_bytes())) for field, name in fields],
        data={"options": json.dumps(case["options"])},
    )
    return response.text if response.is_client_error else response.raise_for_status().json()


def read(folder: Path, case: dict) -> dict | str:
    """The same without a server."""
    with ExitStack() as stack:

        def file(name: str) -> File:
            return File(name, stack.enter_context((folder / name).open("rb")))

        try:
            library = read_values(
                [file(name) for name in case["predictions"]],
                file(case["labels"]) if case["labels"] else None,
                Options(**case["options"]),
            ).library
        except InputError as error:
            return str(error)
    models = [{"scores": score(library, values)} for values in library.predictions]
    rows = len(library.labels)
    return {"task": library.task, "rows": rows, "classes": library.classes, "models": models}


def score(library, values: np.ndarray) -> dict:
    mean = partial(np.average, weights=library.weights)
    values = values.astype(float)
    if library.task == "regression":
        return {"rmse": mean((values - library.labels) ** 2) ** 0.5}
    if library.task == "quantile":
        errors, levels = library.labels[:, None] - values, np.array(library.quantiles)
        return {"pinball": mean(np.maximum(levels * errors, (levels - 1) * errors).mean(1))}
    values = np.column_stack([1 - values, values]) if values.ndim == 1 else values
    right = values[np.arange(len(values)), library.labels] / values.sum(1)
    return {
        "log_loss": mean(-np.log(right.clip(1e-15))),
        "accuracy": mean(values.argmax(1) == library.labels),
    }


def fault(answer: dict | str, expect: dict) -> str | None:
    """What is wrong with an answer, if anything."""
    if expect.get("refuse"):
        if not isinstance(answer, str):
            return "not refused"
        unsaid = [text for text in expect["mentions"] if text.lower() not in answer.lower()]
        return f"does not mention {unsaid}: {answer}" if unsaid else None
    if isinstance(answer, str):
        return f"refused: {answer}"
    found = answer | {"models": len(answer["models"])}
    for key in ("task", "rows", "models"):
        if found[key] != expect[key]:
            return f"{key} is {found[key]}, not {expect[key]}"
    classes = answer.get("classes") or ()
    if set(map(class_key, classes)) != set(map(class_key, expect.get("classes", ()))):
        return f"the classes are {classes}"
    scores = sorted(model["scores"][expect["metric"]] for model in answer["models"])
    right = np.allclose(scores, expect["scores"], rtol=0, atol=1e-5)
    return None if right else f"the scores are {scores}, not {expect['scores']}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of cases")
    parser.add_argument("--local", action="store_true", help="call the readers, with no server")
    arguments = parser.parse_args()
    paths = sorted(arguments.data.glob("*/expected.json"))
    right = 0
    with ExitStack() as stack:
        send = read
        if not arguments.local:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            send = partial(upload, stack.enter_context(embedded(home)))
        for path in paths:
            case = json.loads(path.read_text())
            if problem := fault(send(path.parent, case), case["expect"]):
                print(f"{path.parent.name}: {problem}")
            right += not problem
    print(f"{right} of {len(paths)} cases are right")
    return int(not paths or right < len(paths))


if __name__ == "__main__":
    sys.exit(main())
