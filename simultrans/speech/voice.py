"""Whether someone is speaking, frame by frame, by Silero's detector."""

import warnings

import numpy as np
import torch

from simultrans.speech.audio import RATE

FRAME = 512  # Samples that it judges at a time.
_VOICED = 0.5
_UNVOICED = 0.35


class VoiceDetector:
    def __init__(self) -> None:
        threads = torch.get_num_threads()
        from silero_vad import load_silero_vad

        torch.set_num_threads(threads)  # Importing it sets one, for the whole process.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # Of torch.jit.load.
            self._network = load_silero_vad()
            self._speaking = False

    @torch.inference_mode()
    def hears(self, frame: np.ndarray) -> bool:
        chance = float(self._network(torch.from_numpy(frame), RATE))
        self._speaking = chance >= (_UNVOICED if self._speaking else _VOICED)
        return self._speaking
