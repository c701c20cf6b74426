"""Audio and video, in any format that FFmpeg reads, as mono samples at 16 kHz."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np

from simultrans.data.languages import closest_language
from simultrans.data.text import name_of, open_bytes
from simultrans.errors import UserError

RATE = 16_000
# A playlist must not make FFmpeg fetch other files, and a pipe must not be sampled for seconds.
_FILE_OPTIONS = {"protocol_whitelist": "none"}
_PIPE_OPTIONS = _FILE_OPTIONS | {"probesize": "4096", "analyzeduration": "1"}
_LEAST_GAP_SECONDS = 0.1  # Time stamps are rounded, and drift.
_LONGEST_GAP_SECONDS = 3600  # A longer one is a clock that was reset.
_CANCELLING = 0.05  # A mix with less than this share of its channels' power has lost its sound.
_MEMORY_SECONDS = 2.0

log = logging.getLogger("simultrans")


class Resampler:
    def __init__(self) -> None:
        self._resampler = av.AudioResampler("fltp", None, RATE)
        self._powers = np.zeros(2)  # Of the mix and of a channel, lately.

    def frame(self, frame: av.AudioFrame | None) -> np.ndarray:
        """None gives what is still held."""
        parts = [self._mono(out.to_ndarray()) for out in self._resampler.resample(frame)]
        return np.concatenate([np.zeros(0, np.float32), *parts])

    def _mono(self, channels: np.ndarray) -> np.ndarray:
        """Of two channels, one may be wired the wrong way round, and would cancel the other."""
        channels = np.nan_to_num(channels).clip(-1, 1)
        mix = channels.mean(axis=0)
        if len(channels) != 2:
            return mix
        self._powers *= np.exp(-len(mix) / RATE / _MEMORY_SECONDS)
        self._powers += np.square(mix).sum(), np.square(channels).sum() / 2
        return channels[0] if self._powers[0] < _CANCELLING * self._powers[1] else mix

    def pcm(self, samples: bytes, rate: int) -> np.ndarray:
        """From 16-bit little-endian mono."""
        frame = av.AudioFrame.from_ndarray(np.frombuffer(samples, "<i2")[None], "s16", "mono")
        frame.sample_rate = rate
        return self.frame(frame)


class _Pipe:
    """Hands over what has come, where a buffered read would wait for more."""

    def __init__(self, raw: Any) -> None:
        self.read = raw.read1


def read_audio(
    path: Path | None, language: str | None = None, track: int | None = None
) -> Iterator[np.ndarray]:
    """A sound track of a file, or of standard input, as soon as it arrives. Silence stands for
    whatever is missing, so that each sample keeps its time. Tracks count from 1."""
    name = name_of(path)
    samples = 0
    with open_bytes(path) as raw:
        whole = path is not None and path.is_file()
        source, options = (raw, _FILE_OPTIONS) if whole else (_Pipe(raw), _PIPE_OPTIONS)
        try:
            with av.open(source, "r", options=options, metadata_errors="replace") as container:
                stream = _choose_track(container.streams.audio, name, language, track)
                # A player's clock starts with the first picture or sound.
                origin = (container.start_time or 0) / av.time_base
                for block in _samples(_frames(container, stream, name), origin):
                    samples += len(block)
                    yield block
        except av.FFmpegError as error:
            problem = (
                f"is damaged after {samples / RATE:.1f} s" if samples else "is not audio or video"
            )
            raise UserError(
                f"{name} {problem} ({error.strerror}). Give a file such as WAV, MP3 or MP4. "
                "Piped samples need a WAV header."
            ) from None


def duration(path: Path) -> float:
    """In seconds, by its header. 0 if that does not say."""
    try:
        with path.open("rb") as file, av.open(file, "r") as container:
            return (container.duration or 0) / av.time_base
    except av.FFmpegError:
        return 0.0


def _choose_track(streams: Any, name: str, language: str | None, track: int | None) -> Any:
    if not streams:
        raise UserError(f"{name} has no sound track. Give a recording of speech.")
    listed = ", ".join(f"{i} ({s.language or 'no language'})" for i, s in enumerate(streams, 1))
    if track is not None:
        if track > len(streams):
            raise UserError(f"{name} has no sound track {track}. Give --track one of: {listed}.")
        return streams[track - 1]

    def rank(stream: Any) -> tuple[bool, bool]:
        own = language and stream.language and closest_language(language, [stream.language])
        return bool(own), bool(stream.disposition & av.stream.Disposition.default)

    chosen = max(streams, key=rank)
    if len(streams) > 1:
        number = streams.index(chosen) + 1
        log.warning(
            f"{name} has the sound tracks {listed}. Taking {number}; --track takes another."
        )
    return chosen


def _frames(container: Any, stream: Any, name: str) -> Iterator[av.AudioFrame]:
    """Those that can be decoded."""
    failure = None
    decoded = 0.0
    told = False
    for packet in container.demux(stream):
        try:
            frames = packet.decode()
        except av.FFmpegError as error:
            failure = failure or error
            continue
        if failure and decoded and not told:
            log.warning(f"{name} has a damaged or foreign packet at {decoded:.1f} s. Skipping it.")
            told = True
        decoded += sum(frame.samples / frame.sample_rate for frame in frames)
        yield from frames
    if failure and not decoded:
        raise failure


def _samples(frames: Iterator[av.AudioFrame], origin: float) -> Iterator[np.ndarray]:
    resampler = Resampler()
    layout = None
    seconds = 0.0
    for frame in frames:
        found = frame.sample_rate, frame.layout.name, frame.format.name
        gap = 0.0 if frame.time is None else frame.time - origin - seconds
        if not -_LEAST_GAP_SECONDS < gap < _LONGEST_GAP_SECONDS:
            origin = origin + gap
            gap = 0.0
        # As in recordings joined end to end.
        if layout not in (None, found) or gap > _LEAST_GAP_SECONDS:
            yield resampler.frame(None)
            resampler = Resampler()
        if gap > _LEAST_GAP_SECONDS:
            yield from np.array_split(
                np.broadcast_to(np.float32(0), round(gap * RATE)), int(gap) + 1
            )
            seconds += gap
        layout = found
        seconds = seconds + frame.samples / frame.sample_rate
        yield resampler.frame(frame)
    yield resampler.frame(None)
