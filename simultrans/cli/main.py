"""The `simultrans` command."""

import errno
import logging
import os
import signal
import sys
import tempfile
from typing import Annotated

import typer

import simultrans
from simultrans.cli import (
    checking,
    recipes,
    scoring,
    serving,
    subtitling,
    sweeping,
    training,
    translating,
)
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
    subtitling.subtitle,
    translating.dial,
    scoring.evaluate,
    scoring.score,
    scoring.report,
    recipes.run,
    sweeping.sweep,
    training.prepare,
    training.train_nmt,
    training.train_policy,
    training.anticipate,
    training.train_lm,
    training.train_dual,
    checking.check_model,
    checking.check_device,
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


class _Warning(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def main() -> None:
    run(app, "simultrans")


def run(commands: typer.Typer, name: str) -> None:
    """Run the command that was typed. A user's mistake ends it with one message."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8")  # Whatever the locale, as input is.
    warnings = logging.StreamHandler()
    warnings.setFormatter(_Warning("Warning: %(message)s"))
    logging.getLogger("simultrans").handlers = [warnings]
    # As an exception, so that Ray is shut down and a mirrored --out is copied.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        commands(prog_name=name)
    except UserError as error:
        sys.exit(printable(f"Error: {error}"))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        if error.errno is None:
            raise
        where = f"{error.filename}: " if error.filename else ""
        if not where and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            where = f"Cannot write to standard output, to --out or to {tempfile.gettempdir()}: "
        sys.exit(
            printable(
                f"Error: {where}{os.strerror(error.errno)}. Mend that and run the command again."
            )
        )
