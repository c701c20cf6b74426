"""`prepare` and the `train-` commands."""

from pathlib import Path
from typing import Annotated

import typer

from simultrans.cli import options
from simultrans.errors import UserError

_FILES_HELP = "one table (TSV, CSV, JSON Lines, Parquet), or repeat it with a file per language."


def _print(*folders: Path) -> None:
    from simultrans.cluster.storage import shown

    print(*map(shown, folders), sep="\n")


def prepare(
    out: Annotated[Path, options.out_option("The corpus folder to write.")],
    pair: Annotated[str | None, typer.Option(help="For parallel text, as in en-de.")] = None,
    language: Annotated[str | None, typer.Option(help="For monolingual text, as in en.")] = None,
    corpus: Annotated[
        str | None, typer.Option(help="multi30k, tanaka, europarl, kftt or wmt14.")
    ] = None,
    train: Annotated[
        list[Path] | None, options.file_option(f"Your own text: {_FILES_HELP}")
    ] = None,
    valid: Annotated[
        list[Path] | None, options.file_option("Default: held out of --train.")
    ] = None,
    test: Annotated[list[Path] | None, options.file_option("Default: held out of --train.")] = None,
    data_dir: options.DataDir = None,
    encoding: options.Encoding = "utf-8",
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Filter and tokenise raw text into a Parquet corpus."""
    from simultrans.config import build
    from simultrans.data import prepare as preparation
    from simultrans.data.catalog import corpus_files
    from simultrans.data.languages import parse_language, parse_pair
    from simultrans.progress import say

    if bool(pair) == bool(language):
        raise UserError("Give --pair for parallel text, or --language for monolingual text.")
    if bool(corpus) == bool(train) or (corpus and (valid or test)):
        raise UserError("Give either --corpus, a name, or your own files with --train.")
    languages = parse_pair(pair) if pair else (parse_language(language or ""),)
    values = options.settings_from(config, overrides)
    settings = build(preparation.PrepareSettings, {"encoding": encoding} | values)
    files = {"train": train or [], "valid": valid or [], "test": test or []}
    if corpus:
        files = corpus_files(corpus, languages, data_dir)
    say(preparation.prepare(files, languages, settings, out).describe())


def train_nmt(
    corpus: options.Corpus,
    out: options.Out,
    pair: Annotated[str | None, typer.Option(help="Default: the corpus's own direction.")] = None,
    preset: Annotated[str | None, typer.Option(help="default, transformer or thesis.")] = None,
    start: Annotated[
        str | None, typer.Option("--from", help="Fine-tune this model: any that --model takes.")
    ] = None,
    prompt: options.Prompt = None,
    config: options.Config = None,
    address: options.Address = None,
    overrides: options.Overrides = None,
) -> None:
    """Train a translator that is good at prefixes, or fine-tune one."""
    from simultrans.config import build, take_preset
    from simultrans.data.corpus import Corpus
    from simultrans.data.languages import parse_pair
    from simultrans.trainers.translation.settings import NMT_PRESETS, NMTSettings

    if start:
        if preset:
            raise UserError("A preset gives a new model its shape. Drop --preset, or --from.")
        values = options.settings_from(config, overrides)
        prepared = Corpus(corpus)

        from simultrans.recipes.steps import fine_tune

        model = options.local_name(start)
        return _print(fine_tune(prepared, model, pair, prompt, values, out, address))
    if prompt:
        raise UserError("A new model takes no prompt. Drop --prompt, or add --from.")
    values = take_preset(options.settings_from(config, overrides, preset), NMT_PRESETS)
    settings = build(NMTSettings, values)
    prepared = Corpus(corpus)

    from simultrans.recipes.steps import train_translator

    _print(train_translator(prepared, parse_pair(pair) if pair else None, settings, out, address))


def train_policy(
    model: options.Model,
    out: options.Out,
    pair: options.Pair = None,
    prompt: options.Prompt = None,
    corpus: Annotated[Path | None, options.file_option("A folder that 'prepare' wrote.")] = None,
    source: options.TrainingSource = None,
    reference: options.TrainingReference = None,
    valid_source: options.ValidSource = None,
    valid_reference: options.ValidReference = None,
    name: Annotated[
        str | None, typer.Option(help="The folder under policies/. It starts with dqn, pg or ppo.")
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(
            help="default, pretrained, real, onward or thesis. Default: to suit the model."
        ),
    ] = None,
    talks: options.Talks = None,
    asr: options.TalksRecogniser = None,
    seeds: Annotated[
        int, typer.Option(min=1, max=100, help="Train so many policies, as NAME-seed0 and on.")
    ] = 1,
    encoding: options.Encoding = "utf-8",
    config: options.Config = None,
    address: options.Address = None,
    overrides: options.Overrides = None,
) -> None:
    """Learn when to WAIT and when to COMMIT, with RLlib."""
    from simultrans.recipes.given import PolicyFlags
    from simultrans.recipes.jobs import over_seeds
    from simultrans.recipes.training import train_jobs

    texts = corpus, source, reference, valid_source, valid_reference
    flags = PolicyFlags(model, pair, prompt, *texts, talks, asr, encoding)
    values = options.settings_from(config, overrides, preset)
    first = flags.settings(name, values, out)
    named = over_seeds(name or first.learner, first.seed, seeds)
    jobs = flags.jobs({own: values | {"seed": seed} for own, seed in named.items()}, out)
    _print(*train_jobs(jobs, out, address))


def anticipate(
    model: options.Model,
    source: Annotated[Path, options.file_option("Source text, a sentence a line.")],
    out: Annotated[Path, options.out_option("The folder to write. It then works as --model.")],
    pair: options.Pair = None,
    prompt: options.Prompt = None,
    talks: options.Talks = None,
    asr: options.TalksRecogniser = None,
    encoding: options.Encoding = "utf-8",
    config: options.Config = None,
    address: options.Address = None,
    overrides: options.Overrides = None,
) -> None:
    """Learn an open ending, which tells a pretrained translator that more is coming."""
    if asr and not talks:
        raise UserError("--asr needs --talks.")

    from simultrans.config import build
    from simultrans.data.languages import parse_pair
    from simultrans.data.sentences import Sentences
    from simultrans.progress import say
    from simultrans.recipes import anticipate as recipe
    from simultrans.recipes.jobs import talk_passages
    from simultrans.trainers.ending.settings import EndingSettings

    settings = build(EndingSettings, options.settings_from(config, overrides))
    opened = recipe.open_translator(model, pair, prompt)
    languages = parse_pair(opened.info.pair)
    text = Sentences.read(source, None, languages, encoding)
    text.check_languages(languages)
    passages = talk_passages(talks, asr, opened.info, out, encoding) if talks else []
    found = recipe.anticipate(model, opened, text, passages, settings, out, address)["divergence"]
    say(
        "Divergence from the whole sentence's translation, on held-out prefixes: {closed:.2f} when "
        "closed, {untrained:.2f} with the untrained ending, and {learnt:.2f} now.".format(**found)
    )
    if found["learnt"] >= min(found["closed"], found["untrained"]):
        say("Warning: this ending is no better than one that needs no training. Give more text.")
    _print(out)


def train_lm(
    corpus: options.Corpus,
    out: options.Out,
    language: Annotated[
        str | None, typer.Option(help="Which side of a parallel corpus, as in en.")
    ] = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Train a language model, for dual learning's reward."""
    from simultrans.config import build
    from simultrans.data.corpus import Corpus
    from simultrans.recipes import steps
    from simultrans.trainers.translation.settings import LMSettings

    settings = build(LMSettings, options.settings_from(config, overrides))
    _print(steps.train_lm(Corpus(corpus), language, settings, out))


def train_dual(
    model: Annotated[
        list[str],
        typer.Option(
            help="A translator, then its reverse: folders or Hugging Face names. Once, for a "
            "model that does both.",
            callback=options.local_names,
        ),
    ],
    monolingual: Annotated[
        list[Path],
        options.file_option("Twice, in the first model's order: a text file or a prepared corpus."),
    ],
    out: options.Out,
    corpus: Annotated[
        Path | None, options.file_option("A prepared parallel corpus, to train and validate on.")
    ] = None,
    valid: options.ValidPairs = None,
    pair: Annotated[str | None, typer.Option(help="The first model's, as in en-de.")] = None,
    prompt: Annotated[
        list[str] | None, typer.Option(help="Twice, in the models' order. '' stands for none.")
    ] = None,
    lm: options.LanguageModels = None,
    system: Annotated[
        str, typer.Option(help="dual, or a rival: pseudo, joint, continued. A suffix may follow.")
    ] = "dual",
    preset: Annotated[
        str | None, typer.Option(help="For dual: distil (the default), game or paper.")
    ] = None,
    encoding: options.Encoding = "utf-8",
    config: options.Config = None,
    address: options.Address = None,
    overrides: options.Overrides = None,
) -> None:
    """Let two translators improve each other from monolingual text."""
    from simultrans.recipes.given import DualFlags
    from simultrans.recipes.training import train_jobs

    flags = DualFlags(
        model, pair, prompt or (), corpus, monolingual, lm or (), valid or (), encoding
    )
    jobs = flags.jobs({system: options.settings_from(config, overrides, preset)}, out)
    (folder,) = train_jobs(jobs, out, address)
    _print(*(folder / pair for pair in flags.inputs.models))
