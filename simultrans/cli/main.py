"""The `simultrans` command."""

import logging
import os
import sys
from typing import Annotated

import typer

import simultrans
from simultrans.cli import bench, recipes, scoring, serving, training, translating
from simultrans.errors import UserError
from simultrans.printing import printable
from simultrans.process import tune_memory

app = typer.Typer(
    help="Simultaneous translation: learn when to wait and when to commit a word.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    recipes.quickstart,
    translating.translate,
    serving.serve,
    translating.dial,
    scoring.evaluate,
    scoring.score,
    scoring.report,
    recipes.run,
    recipes.sweep,
    training.prepare,
    training.train_nmt,
    training.train_policy,
    training.train_lm,
    training.train_dual,
    bench.bench,
    bench.check_device,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(simultrans.__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    tune_memory()


def main() -> None:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8")  # Whatever the locale, as input is.
    warnings = logging.StreamHandler()
    warnings.setFormatter(logging.Formatter("Warning: %(message)s"))
    logging.getLogger("simultrans").handlers = [warnings]
    try:
        app(prog_name="simultrans")
    except UserError as error:
        sys.exit(printable(f"Error: {error}"))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        if error.errno is None:
            raise
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(printable(f"Error: {where}{error.strerror}. Mend that and run the command again."))
