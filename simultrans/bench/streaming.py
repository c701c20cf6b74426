"""The time that each source word costs a live stream, beside the usual ways of doing the same."""

import importlib.util
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

from simultrans.bench.measure import Measurement
from simultrans.data import units
from simultrans.data.sentences import Sentences
from simultrans.data.tokenizers import WORD_START
from simultrans.live.segmenter import bare
from simultrans.live.session import LiveTranslator
from simultrans.metrics.quality import corpus_bleu
from simultrans.progress import say

_K = 3
_STREAMS = 32
_WORD_TOKENS = 8
_SENTENCE_TOKENS = 100

# Given each stream's words so far, and whether they have ended: its words committed so far.
Engine = Callable[[dict[int, tuple[list[str], bool]]], dict[int, list[str]]]
# Given source texts, the target tokens to go on from and a limit: the tokens that follow.
Continue = Callable[[list[str], list[list[str]], int], list[list[str]]]


def _ours(live: LiveTranslator) -> Engine:
    streams: dict[int, Any] = {}
    written: dict[int, list[str]] = {}

    def step(heard: dict[int, tuple[list[str], bool]]) -> dict[int, list[str]]:
        texts = {
            streams.setdefault(i, live.stream()): words[-1] + "\n" * ended
            for i, (words, ended) in heard.items()
        }
        for i, words in zip(heard, live.push_many(texts).values(), strict=True):
            written.setdefault(i, []).extend(words)
        return written

    return step


def _retranslating(go_on: Continue, word_tokens: int) -> Engine:
    """Wait-k over a whole-sentence decoder: it gets each prefix, and the words written."""
    written: dict[int, list[str]] = {}

    def step(heard: dict[int, tuple[list[str], bool]]) -> dict[int, list[str]]:
        for final, limit in ((False, word_tokens), (True, _SENTENCE_TOKENS)):
            due = [
                i for i, (words, end) in heard.items() if end == final and (end or len(words) >= _K)
            ]
            if not due:
                continue
            sources = [" ".join(heard[i][0]) for i in due]
            found = go_on(sources, [written.setdefault(i, []) for i in due], limit)
            for i, tokens in zip(due, found, strict=True):
                starts = [n for n, token in enumerate(tokens) if n and token[0] == WORD_START]
                written[i] += tokens if final or not starts else tokens[: starts[0]]
        return {i: "".join(written.get(i, ())).replace(WORD_START, " ").split() for i in heard}

    return step


def _rivals(model: str, pair: str, scratch: str) -> Iterator[tuple[str, Continue, int]]:
    import transformers

    from simultrans.nmt.backends.seq2seq import load_tokenizer, pretrained, t5_prompts

    tokenizer = load_tokenizer(model)
    network = pretrained(transformers.AutoModelForSeq2SeqLM, model)
    prompt = t5_prompts(network.config).get(pair, "")

    def generate(sources: list[str], targets: list[list[str]], limit: int) -> list[list[str]]:
        start, found = network.config.decoder_start_token_id, []
        for source, target in zip(sources, targets, strict=True):
            forced = [start, *tokenizer.convert_tokens_to_ids(target)]
            output = network.generate(
                **tokenizer(prompt + source, return_tensors="pt"),
                decoder_input_ids=torch.tensor([forced]),
                max_new_tokens=limit,
                num_beams=1,
            )
            found.append(tokenizer.convert_ids_to_tokens(output[0, len(forced) :], True))
        return found

    yield "generate", generate, _SENTENCE_TOKENS
    if importlib.util.find_spec("ctranslate2") is None:
        say("CTranslate2 is not installed, so it is not measured: pip install ctranslate2")
        return
    import ctranslate2

    folder = f"{scratch}/ct2"
    ctranslate2.converters.TransformersConverter(model).convert(folder, quantization="int8")
    engine = ctranslate2.Translator(
        folder, compute_type="int8", intra_threads=torch.get_num_threads()
    )

    def translate(sources: list[str], targets: list[list[str]], limit: int) -> list[list[str]]:
        fresh = [0] * len(sources)

        def word_is_whole(step: Any) -> bool:
            """So that it decodes no further than we do."""
            new = step.step >= len(targets[step.batch_id])
            fresh[step.batch_id] += new
            return new and fresh[step.batch_id] > 1 and step.token.startswith(WORD_START)

        results = engine.translate_batch(
            [tokenizer.convert_ids_to_tokens(tokenizer.encode(prompt + s)) for s in sources],
            target_prefix=targets,
            beam_size=1,
            max_decoding_length=max(map(len, targets)) + limit,
            callback=word_is_whole if limit == _WORD_TOKENS else None,
        )
        return [r.hypotheses[0][len(t) :] for r, t in zip(results, targets, strict=True)]

    yield "CTranslate2 int8", translate, _WORD_TOKENS


def _play(engine: Engine, sources: list[list[str]], streams: int) -> tuple[np.ndarray, list[str]]:
    """Each word's seconds, and the translations. A step's time is shared among its words."""
    seconds: list[float] = []
    read: dict[int, int] = {}
    waiting, translations = iter(range(len(sources))), [""] * len(sources)
    while True:
        read |= {i: 0 for _, i in zip(range(streams - len(read)), waiting, strict=False)}
        if not read:
            return np.array(seconds), translations
        heard = {i: (sources[i][: n + 1], n + 1 == len(sources[i])) for i, n in read.items()}
        started = time.process_time()
        written = engine(heard)
        seconds += [(time.process_time() - started) / len(heard)] * len(heard)
        for i in heard:
            translations[i] = " ".join(written[i])
        read = {i: n + 1 for i, n in read.items() if not heard[i][1]}


def streaming(model: str, pair: str, sentences: Sentences, count: int) -> Iterator[Measurement]:
    """One stream takes a sixteenth of the `count` sentences that the many streams take."""
    sentences = sentences.select(sentences.complete()[:count])

    def ours(int8: bool) -> Callable[[], Engine]:
        options: dict[str, Any] = {"segment": False, "int8": int8, "cache_mb": 256}
        return lambda: _ours(LiveTranslator(model, f"wait-k:{_K}", pair, **options))

    engines = {"float32": ours(False), "int8": ours(True)}
    sources = sentences.split_sources(LiveTranslator(model, pair=pair).source_unit)
    means = {}
    with tempfile.TemporaryDirectory() as scratch:
        if not Path(model, "model.json").exists():
            for name, go_on, limit in _rivals(model, pair, scratch):
                engines[name] = partial(_retranslating, go_on, limit)
        for streams in (1, _STREAMS):
            # `generate` cannot batch prefixes of unequal length, so more streams gain it nothing.
            for name in (name for name in engines if streams == 1 or name != "generate"):
                label = f"{name}, {streams} stream{'s' * (streams > 1)}"
                say(f"Streaming: {label}.")
                texts = sources if streams > 1 else sources[: max(len(sources) // 16, 1)]
                seconds, found = _play(engines[name](), texts, streams)
                means[name, streams] = seconds.mean()
                for statistic, value in (
                    ("median", np.median(seconds)),
                    ("p95", np.percentile(seconds, 95)),
                    ("mean", seconds.mean()),
                ):
                    yield Measurement(f"{label}: {statistic}", float(value) * 1e3, "CPU ms/word")
                if streams > 1 and sentences.references:
                    yield Measurement(
                        label, corpus_bleu(found, sentences.references, False)[0], "BLEU"
                    )
    for (name, streams), mean in means.items():
        for own in ("float32", "int8"):
            if name not in (own, "int8"):
                label = f"speed of {own} over {name}, {streams} stream{'s' * (streams > 1)}"
                yield Measurement(label, mean / means[own, streams], "ratio")


def endless(live: LiveTranslator, sentences: Sentences, words: int) -> Iterator[Measurement]:
    """One stream with no punctuation, capitals or line breaks: the sentences, over and over."""
    spoken = [[w for w in map(bare, s) if w] for s in sentences.split_sources(live.source_unit)]
    stream, flat = live.stream(), [word for sentence in spoken for word in sentence]
    seconds, lags, sizes = np.zeros(words), np.zeros(words), []
    for i in range(words):
        started = time.process_time()
        stream.push(flat[i % len(flat)])
        seconds[i], lags[i] = time.process_time() - started, stream.lag
        if (i + 1) % (words // 5) == 0:
            sizes.append(psutil.Process().memory_info().rss)
            say(f"Endless stream: {i + 1:,} words.")
    fifths = np.array_split(seconds, 5)
    yield Measurement("endless stream", seconds.mean() * 1e3, "CPU ms/word")
    yield Measurement(
        "time per word, last fifth over first", fifths[-1].mean() / fifths[0].mean(), "ratio"
    )
    yield Measurement("memory after the last fifth over the first", sizes[-1] / sizes[0], "ratio")
    yield Measurement("largest lag", lags.max(), "words")


def segmentation(
    whole: LiveTranslator, live: LiveTranslator, sentences: Sentences, run_on: int = 50
) -> Iterator[Measurement]:
    """BLEU over passages of `run_on` sentences, as a stream's own sentences need not match them."""
    assert sentences.references is not None
    starts = range(0, len(sentences), run_on)

    def passages(texts: Sequence[str], gap: str) -> list[str]:
        return [gap.join(texts[start : start + run_on]) for start in starts]

    def spoken(text: str) -> str:
        kept = filter(None, map(bare, units.split(text, live.source_unit)))
        return units.join(kept, live.source_unit)

    bare_lines = [spoken(text) for text in sentences.sources]
    for name, translator, texts in (
        ("written sentences", whole, passages(sentences.sources, "\n")),
        ("bare words, a sentence a line", whole, passages(bare_lines, "\n")),
        ("bare words, unsegmented", live, passages(bare_lines, " ")),
    ):
        words = translator.push_many({translator.stream(): text for text in texts}, end=True)
        found = [" ".join(passage) for passage in words.values()]
        yield Measurement(
            name, corpus_bleu(found, passages(sentences.references, " "), True)[0], "BLEU"
        )
