"""Whether someone is speaking, frame by frame, by Silero's detector."""

import warnings
from importlib.metadata import distribution

import numpy as np
import torch

from simultrans.speech.audio import RATE

FRAME = 512  # Samples that it judges at a time.
FRAME_SECONDS = FRAME / RATE
LEAST_VOICE = 0.25  # In seconds. Less is a click or a cough.
_VOICED = 0.5
_UNVOICED = 0.35
_FORGETTING_FRAMES = 22  # Of silence: 0.7 seconds.


class VoiceDetector:
    def __init__(self) -> None:
        # Importing silero_vad would set the process's threads, and on Windows torch cannot open a
        # path that is not ASCII.
        path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad.jit")
        with open(str(path), "rb") as file, warnings.catch_warnings(action="ignore"):
            self._network = torch.jit.load(file, "cpu").eval()  # It warns that it is deprecated.
        self._speaking = False
        self._quiet = _FORGETTING_FRAMES

    @torch.inference_mode()
    def hears(self, frame: np.ndarray) -> bool:
        chance = float(self._network(torch.from_numpy(frame), RATE))
        self._speaking = chance >= (_UNVOICED if self._speaking else _VOICED)
        self._quiet = 0 if self._speaking else self._quiet + 1
        if self._quiet == _FORGETTING_FRAMES:  # Or, used to a loud voice, it misses a quiet one.
            self._network.reset_states()
        return self._speaking
