"""What a stream with no capitals and no punctuation costs, against the same words cut at the
true ends. BLEU ignores case, and is over whole talks.

    python benchmarks/experiments/bare_speech.py TALKS valid|test POLICY [MAX_WORDS]

TALKS holds talks.en, talks.de and talks.yaml. The first four talks are for validation.
"""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from simultrans.data.text import read_lines
from simultrans.live.session import LiveTranslator
from simultrans.live.text.words import bare
from simultrans.metrics.quality import corpus_bleu
from simultrans.offline.talks import read_talks

MODEL = "google-t5/t5-small"


class TrueEnds:
    """In the segmenter's place, so that each sentence still gets its capital and full stop."""

    capitalised = True
    mark = "."
    mark_is_word = False

    def ends_before(self, word: str, sentence: Sequence[str]) -> bool:
        return False


class Told(LiveTranslator):
    def _segmenter(self, *_: object) -> Any:
        return TrueEnds()


def interpret(live: LiveTranslator, sentences: Iterable[str]) -> str:
    stream = live.stream()
    words = []
    for sentence in sentences:
        for word in filter(None, map(bare, sentence.split())):
            words += stream.push(word)
        if isinstance(live, Told):
            words += stream.flush()
    return live.join(words + stream.flush())


def main(folder: str, split: str, policy: str, max_words: str | None = None) -> None:
    english = list(read_lines(Path(folder, "talks.en")))
    talks = read_talks(Path(folder, "talks.yaml"), Path(folder, "talks.de"))
    talks = {"valid": talks[:4], "test": talks[4:]}[split]
    references = [" ".join(talk.references) for talk in talks]
    for name, kind, most in (("found", LiveTranslator, max_words), ("true", Told, 200)):
        live = kind(MODEL, policy, "en-de", max_words=most and int(most))
        written = [interpret(live, (english[i] for i in talk.lines)) for talk in talks]
        print(f"{name} ends: {corpus_bleu(written, references, True)[0]:.1f} BLEU", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
