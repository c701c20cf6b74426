"""`bench`."""

import json
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from simultrans.cli import options
from simultrans.cli.tables import print_table
from simultrans.errors import UserError

if TYPE_CHECKING:
    from simultrans.bench.measure import Measurement
    from simultrans.data.sentences import Sentences


class Part(StrEnum):
    SAMPLING = "sampling"
    DQN = "dqn"
    RECOVERY = "recovery"
    MEMORY = "memory"
    SCALING = "scaling"
    STREAMING = "streaming"
    ENDLESS = "endless"


_ON_RAY = (Part.SAMPLING, Part.DQN, Part.RECOVERY, Part.MEMORY, Part.SCALING)


def bench(
    model: options.Model,
    pair: options.Pair = None,
    corpus: Annotated[
        Path | None, options.file_option("A prepared corpus. Default: the shipped sentences.")
    ] = None,
    only: Annotated[list[Part] | None, typer.Option(help="Repeatable. Default: all.")] = None,
    steps: Annotated[int, typer.Option(min=200, help="Env steps for each case on Ray.")] = 24_000,
    sentences: Annotated[int, typer.Option(min=1, help="Sentences for 'streaming'.")] = 256,
    words: Annotated[int, typer.Option(min=5, help="Words for 'endless'.")] = 100_000,
    policy: Annotated[str, typer.Option(help="The policy for 'endless'.")] = "wait-k:3",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    overrides: options.Overrides = None,
) -> None:
    """Measure speed and memory, beside RLlib's defaults and the usual ways of streaming."""
    from simultrans.config import parse_pair
    from simultrans.data.corpus import Corpus
    from simultrans.data.sentences import SAMPLE_SENTENCES, Sentences
    from simultrans.nmt.loading import load_model
    from simultrans.progress import say
    from simultrans.recipes.jobs import PolicyJob
    from simultrans.trainers.policy.settings import default_preset, policy_settings

    settings = policy_settings(options.settings_from(None, overrides), default_preset(model))
    if settings.learner != "dqn" or settings.env_runners != 1:
        raise UserError("The benchmarks are of DQN with one env runner. Leave those keys out.")
    info = load_model(model, pair).info
    train = test = Sentences.read(SAMPLE_SENTENCES, None)
    valid = None
    if corpus:
        train, valid, test = (
            Corpus(corpus).sentences(parse_pair(info.pair), split, settings.train_sentences)
            for split in ("train", "valid", "test")
        )
    job = PolicyJob.plan("dqn", settings, model, info, train, valid)
    parts, rows = only or list(Part), []

    def keep(found: Iterator["Measurement"]) -> None:
        for row in found:
            say(f"  {row.measure}: {row.value:,.3f} {row.unit}")
            rows.append(row._replace(value=float(row.value))._asdict())

    if on_ray := [part for part in _ON_RAY if part in parts]:
        import torch

        from simultrans.cluster.session import ray_session

        torch.set_num_threads(1)
        # Always a Ray of our own, as only the CPU time of our own processes can be counted.
        with ray_session("local", cpus=2):
            from simultrans.bench import training

            case = training.Bench(model, info.pair, settings, job.train, job.validation, steps)
            for part in on_ray:
                keep(getattr(training, part)(case))
    if Part.STREAMING in parts:
        from simultrans.bench.streaming import streaming

        keep(streaming(model, info.pair, test, sentences))
    if Part.ENDLESS in parts:
        keep(_endless(model, info.pair, options.local_name(policy), train, test, words))
    if as_json:
        print(json.dumps(rows, indent=2, ensure_ascii=False))
    else:
        print_table(rows)


def _endless(
    model: str, pair: str, policy: str, train: "Sentences", test: "Sentences", words: int
) -> Iterator["Measurement"]:
    import tempfile

    from simultrans.bench.streaming import endless, segmentation
    from simultrans.live.session import LiveTranslator

    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "text").write_text("\n".join(train.sources), "utf-8")
        live = LiveTranslator(model, policy, pair, sentences=Path(scratch, "text"))
    yield from endless(live, train, words)
    if test.references:
        yield from segmentation(LiveTranslator(model, policy, pair, segment=False), live, test)
