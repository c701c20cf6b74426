"""`quickstart`, `run`, `prepare`, `train-nmt` and `train-policy`."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from simultrans.cli import options
from simultrans.cli.tables import print_scores
from simultrans.errors import UserError

_FILES_HELP = "one table (TSV, CSV, JSON Lines, Parquet), or repeat it with a file per language."


def _program() -> str:
    """How the user can call us again: an environment that is not activated is not on PATH."""
    script = Path(sys.argv[0])
    if script.name != "simultrans":
        return shlex.join([sys.executable, "-m", "simultrans"])
    found = shutil.which("simultrans")
    return "simultrans" if found and script.samefile(found) else shlex.quote(sys.argv[0])


def quickstart(
    out: options.Out = Path("runs/quickstart"),
    pair: Annotated[str, typer.Option(help="en-de, en-fr or en-ro.")] = "en-de",
    address: options.Address = None,
    overrides: options.Overrides = None,
) -> None:
    """Train a policy over t5-small, compare it with the baselines, and write a report."""
    from simultrans.recipes import quickstart as recipe

    outcome = recipe.quickstart(out, pair, options.settings_from(None, overrides), address)
    print_scores(outcome.scores)
    print("\nThe learned policy at work (each word read, then the words committed):")
    example = outcome.example
    for read, word in enumerate(example.source, 1):
        written = (
            w for w, delay in zip(example.words, example.delays, strict=True) if delay == read
        )
        print(f"  {word:<10} {' '.join(written) or '(WAIT)'}")
    print(f"  = {' '.join(example.words)}\n\nReport: {out / 'report.html'}\n\nNow try your own:")
    arguments = ["--model", recipe.MODEL, "--pair", pair, "--policy", str(outcome.policy)]
    print(
        f'  echo "My sister lives near the sea." | {_program()} translate {shlex.join(arguments)}'
    )


def run(
    recipe: Annotated[
        str, typer.Argument(metavar="RECIPE", help="A YAML file, or a name such as multi30k-en-de.")
    ],
    out: options.Out,
    data_dir: options.DataDir = None,
    address: options.Address = None,
    overrides: options.Overrides = None,
) -> None:
    """Go from raw text to a translator, policies and a report."""
    from simultrans.recipes.recipe import load_recipe, run_recipe

    loaded = load_recipe(recipe, options.settings_from(None, overrides))
    print_scores(run_recipe(loaded, out, data_dir, address))
    print(f"\nReport: {out / 'report.html'}")


def prepare(
    out: Annotated[Path, typer.Option(help="The corpus folder to write.")],
    pair: Annotated[str | None, typer.Option(help="For parallel text, as in en-de.")] = None,
    language: Annotated[str | None, typer.Option(help="For monolingual text, as in en.")] = None,
    corpus: Annotated[str | None, typer.Option(help="multi30k, tanaka, europarl or kftt.")] = None,
    train: Annotated[list[Path] | None, typer.Option(help=f"Your own text: {_FILES_HELP}")] = None,
    valid: Annotated[list[Path] | None, typer.Option(help="Default: held out of --train.")] = None,
    test: Annotated[list[Path] | None, typer.Option(help="Default: held out of --train.")] = None,
    data_dir: options.DataDir = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Filter and tokenise raw text into a Parquet corpus."""
    from simultrans.config import build, parse_language, parse_pair
    from simultrans.data import prepare as preparation
    from simultrans.data.catalog import corpus_files
    from simultrans.progress import say

    if bool(pair) == bool(language):
        raise UserError("Give --pair for parallel text, or --language for monolingual text.")
    if bool(corpus) == bool(train) or (corpus and (valid or test)):
        raise UserError("Give either --corpus, a name, or your own files with --train.")
    languages = parse_pair(pair) if pair else (parse_language(language or ""),)
    settings = build(preparation.PrepareSettings, options.settings_from(config, overrides))
    files = {"train": train or [], "valid": valid or [], "test": test or []}
    if corpus:
        files = corpus_files(corpus, languages, data_dir)
    say(preparation.prepare(files, languages, settings, out).describe())


def train_nmt(
    corpus: Annotated[Path, typer.Option(help="A folder that 'prepare' wrote.")],
    out: options.Out,
    pair: Annotated[str | None, typer.Option(help="Default: the corpus's own direction.")] = None,
    preset: Annotated[str | None, typer.Option(help="default, transformer or thesis.")] = None,
    config: options.Config = None,
    address: options.Address = None,
    overrides: options.Overrides = None,
) -> None:
    """Train a translator that is good at prefixes."""
    from simultrans.config import build, parse_pair, take_preset
    from simultrans.data.corpus import Corpus
    from simultrans.trainers.nmt_settings import NMT_PRESETS, NMTSettings

    values = take_preset(options.settings_from(config, overrides, preset), NMT_PRESETS)
    settings, prepared = build(NMTSettings, values), Corpus(corpus)

    from simultrans.recipes.steps import train_translator

    print(train_translator(prepared, parse_pair(pair) if pair else None, settings, out, address))


def train_policy(
    model: options.Model,
    out: options.Out,
    pair: options.Pair = None,
    corpus: Annotated[Path | None, typer.Option(help="A folder that 'prepare' wrote.")] = None,
    source: Annotated[Path | None, typer.Option(help="Or source text, a sentence a line.")] = None,
    reference: Annotated[
        Path | None,
        typer.Option(help="Its translations. Without them, the reward is agreement with batch."),
    ] = None,
    valid_source: Annotated[
        Path | None, typer.Option(help="Default: held out of --source.")
    ] = None,
    valid_reference: Annotated[Path | None, typer.Option(help="Its translations.")] = None,
    name: Annotated[
        str | None, typer.Option(help="The folder under policies/. It starts with dqn, pg or ppo.")
    ] = None,
    preset: Annotated[
        str | None, typer.Option(help="default, pretrained or thesis. Default: to suit the model.")
    ] = None,
    config: options.Config = None,
    address: options.Address = None,
    overrides: options.Overrides = None,
) -> None:
    """Learn when to WAIT and when to COMMIT, with RLlib."""
    if bool(corpus) == bool(source) or (reference and not source):
        raise UserError("Give either --corpus, or --source with an optional --reference.")
    if valid_reference and not valid_source:
        raise UserError("--valid-reference needs --valid-source.")

    from simultrans.config import parse_pair
    from simultrans.data.corpus import Corpus
    from simultrans.data.sentences import Sentences
    from simultrans.nmt.loading import load_model
    from simultrans.recipes import steps
    from simultrans.trainers.policy_settings import default_preset, policy_settings

    values = options.settings_from(config, overrides, preset)
    has_references = len(Corpus(corpus).languages) == 2 if corpus else reference is not None
    settings = policy_settings(values, default_preset(model), "", name, has_references)
    info = load_model(model, pair).info
    languages = parse_pair(info.pair)
    validation = Sentences.read(valid_source, valid_reference, languages) if valid_source else None
    if source:
        train = Sentences.read(source, reference, languages)
    elif corpus:
        train = Corpus(corpus).sentences(languages, "train", settings.train_sentences)
        validation = validation or Corpus(corpus).sentences(languages, "valid")
    job = steps.PolicyJob.plan(name or settings.learner, settings, info, train, validation)
    print(*steps.train_policies(model, info, [job], out, address))
