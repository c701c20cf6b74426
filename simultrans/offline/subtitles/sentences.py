"""Translating whole sentences, as a live stream would read and restore them."""

from collections.abc import Callable, Sequence

from simultrans.data import units
from simultrans.live.segmentation.sentences import Segmenter, Sentence
from simultrans.live.text.glossary import Glossary
from simultrans.live.text.prepare import Preparation
from simultrans.live.translation import Translation
from simultrans.nmt.interface import Translator
from simultrans.offline.lines import joined, search_lines
from simultrans.policies.driver import advance
from simultrans.policies.rules import Batch

WholeTranslator = Callable[[Sequence[Sentence]], list[str]]


def whole_translator(
    translator: Translator,
    glossary: Glossary | None,
    about: str,
    verbatim: bool,
    style: Segmenter | None = None,
    search: Callable[[list[str]], list[str]] | None = None,
) -> WholeTranslator:
    """Of ended sentences, in order. Without a `search`, a chat model is told the ones before."""
    info = translator.info
    preparation = Preparation(
        info, translator.alphabet, Batch.head_start, glossary, verbatim, style, about
    )
    translation = Translation(preparation, "read-write")

    def in_turn(sentence: Sentence) -> str:
        translation.queue.append(sentence)
        while machine := translation.next_machine():
            advance(translator, Batch(), [machine])
        words = translation.take_words()
        gap = units.gap(info.target_unit)
        return "".join(word if word.joins else gap + word for word in words).strip()

    if search is None:
        return lambda sentences: list(map(in_turn, sentences))
    return lambda sentences: [
        units.join(joined(written)[0], info.target_unit)
        for written in search_lines(
            translator, search, (s.words for s in sentences), glossary, verbatim, style
        )
    ]
