"""How many of a context's names are written right, and how many are invented.

    python benchmarks/experiments/spoken_names.py TALKS LANGUAGE OTHER_TEXT live|whole MODEL

TALKS holds audio/, talks.yaml and talks.LANGUAGE. A name is a word with a capital that is not among
the language's 30,000 commonest. Each talk's context has the names that are said in it, mixed with
200 from OTHER_TEXT that are not. Each talk is heard with that context and with none.
"""

import random
import re
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.experiments.speech_peers import ours
from benchmarks.speech import word_error_rate
from simultrans.data.text import read_lines
from simultrans.live.text.lexicon import function_words
from simultrans.offline.talks import read_talks, recordings
from simultrans.speech.audio import read_audio

COMMON_WORDS = 30_000
UNSAID = 200
WORD = r"[^\W\d_]+"


def names_of(text: str, language: str) -> Counter[str]:
    common = function_words(language, COMMON_WORDS)
    words = re.findall(WORD, text)
    return Counter(word for word in words if word[0].isupper() and word.casefold() not in common)


def main(folder: str, language: str, other: str, kind: str, model: str) -> None:
    talks = read_talks(Path(folder, "talks.yaml"), Path(folder, f"talks.{language}"))
    sounds = [np.concatenate(list(read_audio(f))) for f in recordings(talks, Path(folder, "audio"))]
    said = [" ".join(talk.references) for talk in talks]
    others = list(names_of(" ".join(read_lines(Path(other))), language))
    run = ours(kind, model, language)
    for informed in (True, False):
        rng = random.Random(0)
        started = time.process_time()
        heard = []
        spoken = right = invented = 0
        for sound, text in zip(sounds, said, strict=True):
            names = names_of(text, language)
            unsaid = rng.sample([name for name in others if name not in text], UNSAID)
            given = rng.sample([*names, *unsaid], len(names) + UNSAID)
            heard.append(run(sound, ", ".join(given) if informed else ""))
            written = Counter(re.findall(WORD, heard[-1]))
            spoken += names.total()
            right += (written & names).total()
            invented += sum(written[name] for name in unsaid)
        print(
            f"{'With' if informed else 'Without'} the context: {right} of {spoken} names right, "
            f"{invented} invented, {word_error_rate(' '.join(heard), ' '.join(said)):.1f}% word "
            f"errors, {time.process_time() - started:.0f} CPU s"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
