"""python -m benchmarks --help"""

import typer

from benchmarks.command import bench
from simultrans.cli.main import run
from simultrans.process import tune_memory

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(bench)

tune_memory()
run(app, "python -m benchmarks")
