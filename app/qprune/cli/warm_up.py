"""`qprune warm-up`: compiling ahead of the first job."""

import typer


def warm_up() -> None:
    """Compile the kernels now, so that no job has to wait for that."""
    from qprune.engine.run import warmup

    warmup.warm_up()
    typer.echo("The kernels are compiled.")
