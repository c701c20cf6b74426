"""What a stream with no capitals and no punctuation costs, against the same words cut at the
true ends. BLEU ignores case, and is over whole talks.

    python experiments/bare_speech.py TALKS valid|test POLICY [MAX_WORDS]

TALKS holds talks.en, talks.de and talks.yaml. The first four talks are for validation.
"""

import sys
from itertools import groupby
from pathlib import Path

import yaml

from simultrans.live.segmenter import bare
from simultrans.live.session import LiveTranslator
from simultrans.metrics.quality import corpus_bleu

MODEL = "google-t5/t5-small"


class TrueEnds:
    """In the segmenter's place, so that each sentence still gets its capital and full stop."""

    capitalised, mark, mark_is_word = True, ".", False

    def ends_before(self, word, sentence):
        return False


class Told(LiveTranslator):
    def _segmenter(self, policy, sentences):
        return TrueEnds()


def interpret(live, sentences):
    stream, words = live.stream(), []
    for sentence in sentences:
        for word in filter(None, map(bare, sentence.split())):
            words += stream.push(word)
        if isinstance(live, Told):
            words += stream.flush()
    return live.join(words + stream.flush())


def main(folder, split, policy, max_words=None):
    english, german, segments = (
        Path(folder, f"talks.{ending}").read_text() for ending in ("en", "de", "yaml")
    )
    rows = zip(yaml.safe_load(segments), english.splitlines(), german.splitlines(), strict=True)
    talks = [list(talk) for _, talk in groupby(rows, lambda row: row[0]["wav"])]
    talks = {"valid": talks[:4], "test": talks[4:]}[split]
    references = [" ".join(row[2] for row in talk) for talk in talks]
    for name, kind, most in (("found", LiveTranslator, max_words), ("true", Told, 200)):
        live = kind(MODEL, policy, "en-de", max_words=most and int(most))
        written = [interpret(live, [row[1] for row in talk]) for talk in talks]
        print(f"{name} ends: {corpus_bleu(written, references, True)[0]:.1f} BLEU", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
