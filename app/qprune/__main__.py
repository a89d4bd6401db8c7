"""The qprune command as a process of its own, which `python -m qprune` runs too."""

import gc
import io
import sys


class _WithoutPandas:
    """Arrow imports pandas, where installed, on its first array. No command has a use for it."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("The qprune command does not load pandas.", name=name)


def main() -> None:
    # Importing makes objects that stay, which the default of 700 walks over and over.
    gc.set_threshold(50_000)
    sys.meta_path.insert(0, _WithoutPandas())
    if isinstance(sys.stdout, io.TextIOWrapper):  # Names may hold what the terminal cannot show.
        sys.stdout.reconfigure(errors="backslashreplace")
    from qprune.cli.main import app

    try:
        app(prog_name="qprune")
    finally:
        gc.freeze()  # Spares the exit its collections.


if __name__ == "__main__":
    main()
