"""Whether the recogniser tells each utterance's language, when a speaker changes it every time.

    python benchmarks/experiments/spoken_languages.py MODEL FOLDER

FOLDER has a folder of .ogg clips for each language, named by its code.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

from simultrans.speech.audio import RATE, read_audio
from simultrans.speech.recogniser import load_recogniser

NO_DRAFTS = 9.0  # Seconds of audio said to be waiting.


def main(model: str, folder: str) -> None:
    clips = sorted(Path(folder).glob("*/*.ogg"), key=lambda clip: (clip.name, clip.parent))
    languages = sorted({clip.parent.name for clip in clips})
    transcriber = load_recogniser(model).transcriber(languages)
    right = 0
    for clip in clips:
        audio = np.concatenate([*read_audio(clip), np.zeros(RATE, np.float32)])
        heard = [given for given in transcriber.feed(audio, NO_DRAFTS) if given.text]
        found = Counter(given.language for given in heard for _ in given.text.split())
        right += set(found) == {clip.parent.name}
        print(clip.parent.name, dict(found), "".join(given.text for given in heard))
    print(f"{right} of {len(clips)} clips have every word in the right language.")


if __name__ == "__main__":
    main(*sys.argv[1:])
