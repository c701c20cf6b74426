"""The options of `python -m benchmarks`, and the parts that they choose."""

import json
from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from simultrans.cli import options
from simultrans.cli.tables import print_table
from simultrans.errors import UserError

if TYPE_CHECKING:
    from benchmarks.measure import Measurement
    from simultrans.data.sentences import Sentences


class Part(StrEnum):
    SAMPLING = "sampling"
    DQN = "dqn"
    GRID = "grid"
    LABELLING = "labelling"
    SWEEP = "sweep"
    RECOVERY = "recovery"
    MEMORY = "memory"
    SCALING = "scaling"
    STREAMING = "streaming"
    GENERAL = "general"
    LONG_LINE = "long-line"
    BUSY = "busy"
    ENDLESS = "endless"
    SERVE = "serve"
    DISTURBANCE = "disturbance"
    SERVER = "server"
    SPEECH = "speech"
    DUAL = "dual"


_ON_RAY = (Part.SAMPLING, Part.DQN, Part.GRID, Part.RECOVERY, Part.MEMORY, Part.SCALING)
_ONLY_IF_NAMED = (
    Part.SERVE,
    Part.DISTURBANCE,
    Part.SERVER,
    Part.SPEECH,
    Part.DUAL,
    Part.LABELLING,
    Part.SWEEP,
)


def bench(
    model: options.Model,
    pair: options.Pair = None,
    prompt: options.Prompt = None,
    corpus: Annotated[
        Path | None, options.file_option("A prepared corpus. Default: the shipped sentences.")
    ] = None,
    source: Annotated[
        Path | None,
        options.file_option("Text to label, and for the live parts. Default: the corpus's."),
    ] = None,
    reference: Annotated[Path | None, options.file_option("Its translations.")] = None,
    baseline: Annotated[
        Path | None, options.file_option("A checkout of another release, to measure as well.")
    ] = None,
    only: Annotated[
        list[Part] | None,
        typer.Option(help=f"Repeatable. Default: all but {', '.join(_ONLY_IF_NAMED)}."),
    ] = None,
    steps: Annotated[int, typer.Option(min=200, help="Env steps for each case on Ray.")] = 24_000,
    sentences: Annotated[int, typer.Option(min=1, help="Sentences for the live parts.")] = 256,
    words: Annotated[
        int, typer.Option(min=5, help="Words for the parts that serve, and 'endless'.")
    ] = 100_000,
    policy: Annotated[
        str, typer.Option(help="The policy for 'endless', 'serve', 'server' and 'speech'.")
    ] = "wait-k:3",
    server: Annotated[
        str | None, typer.Option(help="For 'server': a model server that runs the same model.")
    ] = None,
    asr: options.Recogniser = None,
    audio: Annotated[
        Path | None,
        options.file_option("A recording, for 'speech'. --source may give what it says."),
    ] = None,
    reverse: Annotated[
        Path | None, options.file_option("The model for the other direction, for 'dual'.")
    ] = None,
    lm: Annotated[
        list[Path] | None, options.file_option("For 'dual': twice, a language model for each side.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    overrides: options.Overrides = None,
) -> None:
    """Measure speed and memory, beside RLlib's defaults and the usual ways of streaming."""
    from simultrans.data.corpus import Corpus
    from simultrans.data.languages import parse_pair
    from simultrans.data.sentences import SAMPLE_SENTENCES, Sentences
    from simultrans.nmt.loading import open_model
    from simultrans.progress import say
    from simultrans.recipes.jobs import PolicyJob
    from simultrans.trainers.policy.settings import default_preset, policy_settings

    values = {"env": "real"} | options.settings_from(None, overrides)
    settings = policy_settings(values, default_preset(model))
    if settings.learner != "dqn" or settings.env_runners != 1:
        raise UserError("The benchmarks are of DQN with one env runner. Leave those keys out.")
    if baseline and not (baseline / "simultrans" / "__init__.py").is_file():
        raise UserError(f"{baseline} is not a checkout of simultrans. Make one with git worktree.")
    if Part.SPEECH in (only or ()) and not (asr and audio):
        raise UserError("The speech benchmark needs --asr and --audio.")
    if Part.SERVER in (only or ()) and not server:
        raise UserError("The benchmark beside a model server needs --server, its address.")
    if Part.DUAL in (only or ()) and not (reverse and corpus and lm):
        raise UserError("The benchmark of dual learning needs --reverse, --corpus and --lm twice.")
    opened = open_model(model, pair, prompt)
    usual = [
        p for p in Part if p not in _ONLY_IF_NAMED and (opened.pretrained or p != Part.GENERAL)
    ]
    info = opened.info
    parts = only or usual
    if Part.GENERAL in parts and not opened.pretrained:
        raise UserError("The general back ends run Hugging Face models. Give one as --model.")
    if Part.DUAL in parts and opened.pretrained:
        raise UserError("The benchmark of dual learning is over models from train-nmt. Give two.")
    del opened
    train = test = Sentences.read(SAMPLE_SENTENCES, None)
    valid = None
    if corpus:
        train, valid, test = (
            Corpus(corpus).sentences(parse_pair(info.pair), split, settings.train_sentences)
            for split in ("train", "valid", "test")
        )
    job = PolicyJob.plan("dqn", settings, model, info, train, valid)
    if source:
        test = Sentences.read(source, reference)
    rows = []

    def keep(found: Iterator["Measurement"]) -> None:
        for row in found:
            say(f"  {row.measure}: {row.value:,.3f} {row.unit}")
            rows.append(row._replace(value=float(row.value))._asdict())

    if {*_ON_RAY, Part.LABELLING, Part.SWEEP} & set(parts):
        import torch

        from simultrans.cluster.session import ray_session

        # Always a Ray of our own, as only the CPU time of our own processes can be counted.
        with ray_session("local", cpus=2):
            from benchmarks import grids, training

            torch.set_num_threads(1)
            case = training.Bench(
                model, info.pair, settings, job.train, job.validation, steps, prompt, baseline
            )
            for part in filter(parts.__contains__, _ON_RAY):
                keep(getattr(training, part)(case))
            case = replace(case, train=test) if source else case
            if Part.LABELLING in parts:
                keep(grids.labelling(case))
        if Part.SWEEP in parts:
            keep(grids.sweep(case))
    from benchmarks import busy, streaming

    chosen = test.select(test.complete()[:sentences])
    live = streaming.Case(model, info.pair, prompt, chosen, baseline)
    for part, measure in (
        (Part.STREAMING, streaming.streaming),
        (Part.GENERAL, streaming.general),
        (Part.LONG_LINE, streaming.long_line),
        (Part.BUSY, busy.busy),
    ):
        if part in parts:
            keep(measure(live))
    if Part.SERVER in parts and server:
        from benchmarks.served import served

        keep(served(live, server, options.local_name(policy)))
    if Part.ENDLESS in parts:
        keep(_endless(model, info.pair, prompt, options.local_name(policy), train, test, words))
    given = {"model": model, "pair": pair, "prompt": prompt, "policy": policy}
    arguments = [f"--{flag}={value}" for flag, value in given.items() if value]
    texts = [text.split() for text in test.sources if text]
    if Part.SERVE in parts:
        from benchmarks.capacity import capacity
        from benchmarks.load import load

        keep(capacity(arguments, texts, baseline) if baseline else load(arguments, texts, words))
    if Part.DISTURBANCE in parts:
        from benchmarks.disturbance import disturbance

        keep(disturbance(arguments, info.pair, texts, words, baseline))
    if Part.SPEECH in parts and asr and audio:
        from benchmarks.speech import speech
        from simultrans.live.session import LiveTranslator

        session = LiveTranslator(model, options.local_name(policy), pair, prompt=prompt)
        keep(speech(session, asr, audio, source))
    if Part.DUAL in parts and reverse and corpus and lm:
        from benchmarks.dual import dual

        keep(dual([Path(model), reverse], lm, corpus, parse_pair(info.pair), steps, baseline))
    if as_json:
        print(json.dumps(rows, indent=2, ensure_ascii=False))
    else:
        print_table(rows)


def _endless(
    model: str,
    pair: str,
    prompt: str | None,
    policy: str,
    train: "Sentences",
    test: "Sentences",
    words: int,
) -> Iterator["Measurement"]:
    import tempfile

    from benchmarks.endless import endless, segmentation
    from simultrans.live.session import LiveTranslator

    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "text").write_text("\n".join(train.sources), "utf-8")
        live = LiveTranslator(model, policy, pair, prompt=prompt, sentences=Path(scratch, "text"))
    yield from endless(live, train, words)
    if test.references:
        yield from segmentation(
            LiveTranslator(model, policy, pair, prompt=prompt, segment=False), live, test
        )
