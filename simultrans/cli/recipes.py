"""`quickstart`, `run` and `sweep`: the commands that go all the way to a report."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from simultrans.cli import options
from simultrans.cli.tables import print_headlines, print_scores, print_table
from simultrans.errors import UserError

if TYPE_CHECKING:
    from simultrans.recipes.dual import DualRecipe
    from simultrans.recipes.recipe import Recipe

RecipeName = Annotated[
    str, typer.Argument(metavar="RECIPE", help="A YAML file, or a name such as multi30k-en-de.")
]


def _report(folder: Path) -> str:
    from simultrans.cluster.storage import shown
    from simultrans.evaluation.report import write_report

    return shown(write_report(folder))


def _load(name: str, overrides: list[str] | None, data_dir: Path | None) -> "Recipe | DualRecipe":
    from simultrans.config import build, merge
    from simultrans.recipes.dual import DualRecipe
    from simultrans.recipes.reading import read_recipe
    from simultrans.recipes.recipe import Recipe

    values = merge(read_recipe(name, data_dir=data_dir), options.settings_from(None, overrides))
    return build(DualRecipe, values) if "systems" in values else build(Recipe, values)


def _program() -> str:
    """How the user can call us again: an environment that is not activated is not on PATH."""
    script = Path(sys.argv[0])
    if script.name != "simultrans":
        return shlex.join([sys.executable, "-m", "simultrans"])
    found = shutil.which("simultrans")
    on_path = found and Path(found).resolve() == script.resolve()
    return "simultrans" if on_path else shlex.quote(sys.argv[0])


def quickstart(
    out: options.Out = Path("runs/quickstart"),
    pair: Annotated[str, typer.Option(help="en-de, en-fr or en-ro.")] = "en-de",
    address: options.Address = None,
    overrides: options.Overrides = None,
) -> None:
    """Train a policy over t5-small, compare it with the baselines, and write a report."""
    from simultrans.cluster.storage import shown
    from simultrans.recipes import quickstart as recipe

    outcome = recipe.quickstart(out, pair, options.settings_from(None, overrides), address)
    report = _report(out)
    print_scores(outcome.scores)
    print_headlines(out)
    print("\nThe learned policy at work (each word read, then the words committed):")
    example = outcome.example
    for read, word in enumerate(recipe.EXAMPLE.split(), 1):
        written = (
            w for w, delay in zip(example.words, example.delays, strict=True) if delay == read
        )
        print(f"  {word:<10} {' '.join(written) or '(WAIT)'}")
    print(f"  = {' '.join(example.words)}\n\nReport: {report}\n\nNow try your own:")
    arguments = ["--model", recipe.MODEL, "--pair", pair, "--policy", shown(outcome.policy)]
    print(
        f'  echo "My sister lives near the sea." | {_program()} translate {shlex.join(arguments)}'
    )


def run(
    recipe: RecipeName,
    out: options.Out,
    data_dir: options.DataDir = None,
    address: options.Address = None,
    overrides: options.Overrides = None,
) -> None:
    """Go from raw text to translators, policies and a report."""
    from simultrans.recipes.dual import DualRecipe, run_dual_recipe
    from simultrans.recipes.recipe import run_recipe

    loaded = _load(recipe, overrides, data_dir)
    if isinstance(loaded, DualRecipe):
        rows = run_dual_recipe(loaded, out, data_dir, address)
        print_table([{"BLEU of": row["system"], **row["BLEU by pair"]} for row in rows])
    else:
        print_scores(run_recipe(loaded, out, data_dir, address))
        print_headlines(out)
    print(f"\nReport: {_report(out)}")


def sweep(
    recipe: RecipeName,
    over: Annotated[
        list[str], typer.Option(help="Repeatable: a key and its values, as in beta=0.02,0.1.")
    ],
    out: options.Out,
    name: Annotated[
        str | None, typer.Option(help="The folder under sweeps/. Default: the keys.")
    ] = None,
    concurrent: Annotated[
        int | None, typer.Option(min=1, help="The most trials at once. Default: as many as fit.")
    ] = None,
    patience: Annotated[
        int | None, typer.Option(min=1, help="Stop a trial after so many validations with no gain.")
    ] = None,
    data_dir: options.DataDir = None,
    address: options.Address = None,
    overrides: options.Overrides = None,
) -> None:
    """Train a grid of policies, or of dual-learning runs, with Ray Tune."""
    from simultrans.recipes.sweep import parse_grid, run_sweep

    folder, rows, failures = run_sweep(
        _load(recipe, overrides, data_dir),
        parse_grid(over),
        name,
        out,
        data_dir,
        address,
        concurrent,
        patience,
    )
    print_table([{"on validation": row["folder"], **row["scores"]} for row in rows])
    print(f"\nReport: {_report(folder)}")
    if failures:
        raise UserError(f"{len(failures)} of the trials failed. " + " ".join(failures.values()))
