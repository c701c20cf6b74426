"""`sweep`."""

from pathlib import Path
from typing import Annotated

import typer

from simultrans.cli import options
from simultrans.cli.recipes import load_recipe, report_of
from simultrans.cli.tables import print_headlines, print_table
from simultrans.errors import UserError


def sweep(
    over: Annotated[
        list[str], typer.Option(help="Repeatable: a key and its values, as in beta=0.02,0.1.")
    ],
    out: options.Out,
    model: Annotated[
        list[str] | None,
        typer.Option(help="With no recipe: as for train-policy, or twice as for train-dual."),
    ] = None,
    pair: options.Pair = None,
    prompt: Annotated[list[str] | None, typer.Option(help="One for each --model.")] = None,
    corpus: Annotated[Path | None, options.file_option("A folder that 'prepare' wrote.")] = None,
    source: options.TrainingSource = None,
    reference: options.TrainingReference = None,
    valid_source: options.ValidSource = None,
    valid_reference: options.ValidReference = None,
    talks: options.Talks = None,
    asr: options.TalksRecogniser = None,
    monolingual: Annotated[
        list[Path] | None, options.file_option("Twice, to sweep dual learning.")
    ] = None,
    valid: options.ValidPairs = None,
    lm: options.LanguageModels = None,
    preset: Annotated[str | None, typer.Option(help="As for train-policy or train-dual.")] = None,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="Run each trial with so many.")] = 1,
    name: Annotated[
        str | None, typer.Option(help="The folder under sweeps/. Default: the keys.")
    ] = None,
    concurrent: Annotated[
        int | None, typer.Option(min=1, help="The most trials at once. Default: as many as fit.")
    ] = None,
    patience: Annotated[
        int | None, typer.Option(min=1, help="Stop a trial after so many validations with no gain.")
    ] = None,
    callback: Annotated[
        list[str] | None, typer.Option(help="Repeatable: a Tune callback, as module:Name.")
    ] = None,
    data_dir: options.DataDir = None,
    encoding: options.Encoding = "utf-8",
    config: options.Config = None,
    address: options.Address = None,
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[RECIPE] [KEY=VALUE]...",
            help="Without --model, a recipe. Then settings; see docs/configuration.md.",
        ),
    ] = None,
) -> None:
    """Train a grid of policies, or of dual-learning runs, as a Ray Tune experiment."""
    from simultrans.recipes import sweep as sweeps
    from simultrans.recipes.given import DualFlags, PolicyFlags

    grid = sweeps.parse_grid(over)
    of_policies = source, reference, valid_source, valid_reference, talks, asr
    of_duals = monolingual, valid, lm
    if not model:
        if not arguments or any((pair, prompt, corpus, preset, config, *of_policies, *of_duals)):
            raise UserError("Give either a recipe, or --model with the text to learn from.")
        recipe = load_recipe(arguments[0], arguments[1:], data_dir)
        subject = sweeps.of_recipe(recipe, out, data_dir, address)
        values = {}
    else:
        flags: PolicyFlags | DualFlags
        if monolingual and not any(of_policies):
            texts = corpus, monolingual, lm or (), valid or ()
            flags = DualFlags(options.local_names(model), pair, prompt or (), *texts, encoding)
        elif any(of_duals) or len(model) > 1 or len(prompt or ()) > 1:
            raise UserError("Give the flags of train-policy or those of train-dual, and not both.")
        else:
            own = prompt[0] if prompt else None
            flags = PolicyFlags(
                options.model_name(model[0]), pair, own, corpus, *of_policies, encoding
            )
        values = options.settings_from(config, arguments, preset)
        subject = sweeps.of_flags(flags, values, out)
    if seeds > 1:
        if "seed" in grid or "seed" in values:
            raise UserError("--seeds counts from 0. Give that, or the key seed, and not both.")
        name = name or "-".join(grid)
        grid["seed"] = list(range(seeds))
    folder, rows, failures = sweeps.run_sweep(
        subject, grid, name, out, address, concurrent, patience, callback or ()
    )
    print_table([{"on validation": row["folder"], **row["scores"]} for row in rows])
    if subject.method != "dual":
        print_headlines(folder)
    print(f"\nReport: {report_of(folder)}")
    if failures:
        raise UserError(f"{len(failures)} of the trials failed. " + " ".join(failures.values()))
