"""Audio and video, in any format that FFmpeg reads, as mono samples at Whisper's rate."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np

from simultrans.data.text import name_of, open_bytes
from simultrans.errors import UserError

RATE = 16_000
# A playlist must not make FFmpeg fetch other files, and a pipe must not be sampled for seconds.
_FILE_OPTIONS = {"protocol_whitelist": "none"}
_PIPE_OPTIONS = _FILE_OPTIONS | {"probesize": "4096", "analyzeduration": "1"}


class Resampler:
    def __init__(self) -> None:
        self._resampler = av.AudioResampler("flt", "mono", RATE)

    def frame(self, frame: av.AudioFrame | None) -> np.ndarray:
        """None gives what is still held."""
        parts = [out.to_ndarray()[0] for out in self._resampler.resample(frame)]
        return np.nan_to_num(np.concatenate([np.zeros(0, np.float32), *parts])).clip(-1, 1)

    def pcm(self, samples: bytes, rate: int) -> np.ndarray:
        """From 16-bit little-endian mono."""
        frame = av.AudioFrame.from_ndarray(np.frombuffer(samples, "<i2")[None], "s16", "mono")
        frame.sample_rate = rate
        return self.frame(frame)


class _Pipe:
    """Hands over what has come, where a buffered read would wait for more."""

    def __init__(self, raw: Any) -> None:
        self.read = raw.read1


def read_audio(path: Path | None) -> Iterator[np.ndarray]:
    """The first sound track of a file, or of standard input, as soon as it arrives."""
    name, seconds = name_of(path), 0.0
    with open_bytes(path) as raw:
        whole = path is not None and path.is_file()
        source, options = (raw, _FILE_OPTIONS) if whole else (_Pipe(raw), _PIPE_OPTIONS)
        try:
            with av.open(source, "r", options=options) as container:
                if not container.streams.audio:
                    raise UserError(f"{name} has no sound track. Give a recording of speech.")
                resampler, layout = Resampler(), None
                for frame in container.decode(audio=0):
                    found = frame.sample_rate, frame.layout.name, frame.format.name
                    if layout not in (None, found):  # As in recordings joined end to end.
                        yield resampler.frame(None)
                        resampler = Resampler()
                    layout, seconds = found, seconds + frame.samples / frame.sample_rate
                    yield resampler.frame(frame)
                yield resampler.frame(None)
        except av.FFmpegError as error:
            problem = f"is damaged after {seconds:.1f} s" if seconds else "is not audio or video"
            raise UserError(
                f"{name} {problem} ({error.strerror}). Give a file such as WAV, MP3 or MP4. "
                "Piped samples need a WAV header."
            ) from None
