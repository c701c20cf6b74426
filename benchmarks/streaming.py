"""The time that each source word costs a live stream, beside the usual ways of doing the same."""

import importlib.util
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import Measurement, run_probe
from benchmarks.probe import live_engine, play, warmed_up
from simultrans.data.sentences import Sentences
from simultrans.live.session import LiveTranslator
from simultrans.metrics.quality import corpus_bleu
from simultrans.nmt.loading import load_translator, open_model, place
from simultrans.nmt.translator import LocalTranslator
from simultrans.offline.lines import translate_lines
from simultrans.policies.rules import WaitK
from simultrans.progress import say

_K = 3
_STREAMS = 32
_ONE_STREAM_SHARE = 16  # One stream takes one sentence in this many.
_SHORT_LINE = 40
_LONG_LINE = 400

Run = Callable[[list[list[str]], int], dict[str, Any]]


@dataclass(frozen=True)
class Case:
    model: str
    pair: str
    prompt: str | None
    sentences: Sentences
    baseline: Path | None = None  # A checkout of another release.

    @property
    def sources(self) -> list[list[str]]:
        return [text.split() for text in self.sentences.sources]

    def ours(self, checkout: Path | None = None, **options: Any) -> Run:
        options |= {"model": self.model, "pair": self.pair, "policy": f"wait-k:{_K}"}
        options |= {"prompt": self.prompt} if self.prompt else {}
        return lambda sources, streams: run_probe(
            checkout, kind="live", sources=sources, streams=streams, **options
        )


def streaming(case: Case) -> Iterator[Measurement]:
    opened = open_model(case.model, case.pair, case.prompt)
    runs = {"default": case.ours(), "float32": case.ours(precision="float32")}
    if not opened.int8_is_safe:  # Or it is the default.
        runs["int8"] = case.ours(precision="int8")
    own = list(runs)
    if case.baseline:
        runs["baseline"] = case.ours(case.baseline)
    with tempfile.TemporaryDirectory() as scratch:
        if opened.pretrained:
            from benchmarks import peers

            def peer(go_on: peers.Continue, sources: list[list[str]], streams: int) -> Any:
                return play(peers.retranslating(go_on, opened.codec, _K), sources, streams)

            runs["generate"] = partial(peer, peers.generate(case.model, opened.codec))
            if importlib.util.find_spec("ctranslate2") is None:
                say("CTranslate2 is not installed, so it is not measured: pip install ctranslate2")
            elif opened.codec.start:
                engine = peers.ctranslate2_int8(case.model, opened.codec, scratch)
                runs["CTranslate2 int8"] = partial(peer, engine)
        for streams in (1, _STREAMS):
            # `generate` takes its streams in turn, so more of them change nothing.
            chosen = {name: run for name, run in runs.items() if streams == 1 or name != "generate"}
            yield from _compare(case, chosen, own, streams)


def general(case: Case) -> Iterator[Measurement]:
    """The back ends that run transformers' own forward pass, also for a T5 or a Marian model."""
    from benchmarks import peers
    from simultrans.nmt.pretrained.loading import open_pretrained

    def ours(precision: str, sources: list[list[str]], streams: int) -> dict[str, Any]:
        model = place(open_pretrained(case.model, case.pair, case.prompt, True), None, precision)
        live = LiveTranslator(LocalTranslator(model), f"wait-k:{_K}", segment=False)
        return play(live_engine(warmed_up(live)), sources, streams)

    def theirs(sources: list[list[str]], streams: int) -> dict[str, Any]:
        codec = open_model(case.model, case.pair, case.prompt).codec
        return play(peers.retranslating(peers.generate(case.model, codec), codec, _K), sources, 1)

    runs: dict[str, Run] = {f"general {p}": partial(ours, p) for p in ("float32", "int8")}
    yield from _compare(case, runs | {"generate": theirs}, list(runs), 1)


def _compare(
    case: Case, runs: dict[str, Run], own: list[str], streams: int
) -> Iterator[Measurement]:
    sources = case.sources
    suffix = f"{streams} stream{'s' if streams > 1 else ''}"
    if streams == 1:
        sources = sources[::_ONE_STREAM_SHARE]
    means = {}
    for name, run in runs.items():
        say(f"Streaming: {name}, {suffix}.")
        result = run(sources, streams)
        label = f"{name}, {suffix}"
        seconds = np.array(result["seconds"]) * 1e3
        means[name] = seconds.mean()
        yield Measurement(f"{label}: median", np.median(seconds), "CPU ms/word")
        yield Measurement(f"{label}: p95", np.percentile(seconds, 95), "CPU ms/word")
        yield Measurement(f"{label}: mean", means[name], "CPU ms/word")
        if "peak_mb" in result:
            yield Measurement(f"{label}: peak memory", result["peak_mb"], "MB")
        if streams > 1 and (references := case.sentences.references):
            yield Measurement(
                label, corpus_bleu(result["translations"], references, False)[0], "BLEU"
            )
    for name in own:
        for other in (other for other in runs if other not in own):
            yield Measurement(
                f"speed of {name} over {other}, {suffix}", means[other] / means[name], "ratio"
            )


def long_line(case: Case) -> Iterator[Measurement]:
    """The text run together into lines, with its full stops and without any marks."""
    translator = load_translator(case.model, case.pair, prompt=case.prompt, precision="auto")
    words = [word for source in case.sources for word in source]
    words *= -(-2 * _LONG_LINE // len(words))
    for name, text in (("written", words), ("bare", [w.strip('.,;:!?"') or w for w in words])):
        seconds = {}
        for length, part in ((_SHORT_LINE, text[:_LONG_LINE]), (_LONG_LINE, text[_LONG_LINE:])):
            lines = [part[start : start + length] for start in range(0, _LONG_LINE, length)]
            started = time.process_time()
            list(translate_lines(translator, WaitK(_K), lines, batch=1))
            seconds[length] = (time.process_time() - started) / len(lines)
            yield Measurement(f"a {name} line of {length} words", seconds[length], "CPU s")
        ratio = seconds[_LONG_LINE] / seconds[_SHORT_LINE]
        yield Measurement(f"{name} line of {_LONG_LINE} words over {_SHORT_LINE}", ratio, "ratio")
