"""`quickstart` and `run`: commands that go all the way to a report."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from simultrans.cli import options
from simultrans.cli.tables import print_headlines, print_scores, print_table
from simultrans.files import read_versioned
from simultrans.printing import printable

if TYPE_CHECKING:
    from simultrans.recipes.dual import DualRecipe
    from simultrans.recipes.recipe import Recipe

RecipeName = Annotated[
    str, typer.Argument(metavar="RECIPE", help="A YAML file, or a name such as multi30k-en-de.")
]


def report_of(folder: Path) -> str:
    from simultrans.cluster.storage import shown
    from simultrans.evaluation.report import write_report

    return shown(write_report(folder))


def load_recipe(
    name: str, overrides: list[str] | None, data_dir: Path | None
) -> "Recipe | DualRecipe":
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
    report = report_of(out)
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

    loaded = load_recipe(recipe, overrides, data_dir)
    if isinstance(loaded, DualRecipe):
        rows = run_dual_recipe(loaded, out, data_dir, address)
        print_table([{"BLEU of": row["system"], **row["BLEU by pair"]} for row in rows])
    else:
        print_scores(run_recipe(loaded, out, data_dir, address))
        print_headlines(out)
    if loaded.published:
        published = read_versioned(out / "eval" / "published.json", "published")
        print(f"\n{printable(published['source'])} {printable(published['differences'])}")
        if published["rows"]:
            print_table(published["rows"])
    print(f"\nReport: {report_of(out)}")
