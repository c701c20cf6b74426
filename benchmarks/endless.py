"""An endless stream of bare words: its cost over time, and what finding its sentences loses."""

import time
from collections.abc import Iterator, Sequence

import numpy as np
import psutil

from benchmarks.measure import Measurement
from simultrans.data import units
from simultrans.data.sentences import Sentences
from simultrans.live.session import LiveTranslator
from simultrans.live.text.words import bare
from simultrans.metrics.quality import corpus_bleu
from simultrans.progress import say


def endless(live: LiveTranslator, sentences: Sentences, words: int) -> Iterator[Measurement]:
    """One stream with no punctuation, capitals or line breaks: the sentences, over and over."""
    spoken = [[w for w in map(bare, s) if w] for s in sentences.split_sources(live.source_unit)]
    stream = live.stream()
    flat = [word for sentence in spoken for word in sentence]
    seconds = np.zeros(words)
    lags = np.zeros(words)
    sizes = []
    for i in range(words):
        started = time.process_time()
        stream.push(flat[i % len(flat)])
        seconds[i] = time.process_time() - started
        lags[i] = stream.lag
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
        found = [translator.join(passage) for passage in words.values()]
        yield Measurement(
            name, corpus_bleu(found, passages(sentences.references, " "), True)[0], "BLEU"
        )
