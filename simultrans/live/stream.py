"""One speaker's stream into one language: its source transcript, and the translation of that."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from simultrans.data import units
from simultrans.live.inputs import Input
from simultrans.live.source import Source
from simultrans.live.translation import Translation, Word

if TYPE_CHECKING:
    from simultrans.speech.samples import Samples


class Stream:
    def __init__(
        self,
        new_stages: Callable[[], tuple[Source, Translation]],
        deliver: Callable[[Mapping["Stream", Input]], dict["Stream", list[Word]]],
        new_audio: Callable[[], "Samples"],
    ) -> None:
        self._new_audio = new_audio
        self._audio: Samples | None = None
        self._new_stages = new_stages
        self.deliver = deliver
        self.reset()

    def push(
        self,
        text: str,
        end: bool = False,
        *,
        final: bool | None = None,
        time: float | None = None,
        start: float | None = None,
    ) -> list[Word]:
        """Take whole words, and return the words newly committed. A newline, or `end`, ends the
        sentence; told so with its last word, the policy acts exactly as it did when evaluated.

        With `final=False` the text is a recogniser's guess at the whole utterance so far, and with
        `final=True` its last word on it. An empty text only tells the `time`.
        """
        return self.take(Input(text, time, end, final, start))

    def push_audio(self, samples: ArrayLike, rate: int) -> list[Word]:
        """Take the speaker's next samples, and return the words newly committed. Their times count
        from the first sample."""
        self._audio = self._audio or self._new_audio()
        return [word for given in self._audio.push(samples, rate) for word in self.take(given)]

    def take(self, given: Input) -> list[Word]:
        return self.deliver({self: given})[self]

    def flush(self) -> list[Word]:
        """End the sentence, and return the rest of its translation."""
        heard = self._audio.finish() if self._audio else ()
        return [word for given in (*heard, Input("", end=True)) for word in self.take(given)]

    def reset(self) -> None:
        """Forget everything, the untranslated words too."""
        self.transcript, self.translation = self._new_stages()
        self._audio = None
        self.ended: dict[int, tuple[str, ...]] = {}  # What the last input ended, by line.

    def hear(self, given: Input) -> None:
        """For the translator that made this stream."""
        self.translation.queue += (sentences := self.transcript.take(given))
        self.ended = {
            s.line: tuple(map(units.spell, s.earlier + s.words)) for s in sentences if s.ended
        }

    @property
    def line(self) -> int:
        """The sentences finished so far."""
        return self.transcript.line

    @property
    def source(self) -> tuple[str, ...]:
        """The words of the current sentence so far."""
        return tuple(map(units.spell, self.transcript.words))

    @property
    def heard(self) -> int:
        return len(self.transcript.words)

    @property
    def lag(self) -> int:
        """Words heard less words committed, in the current sentence."""
        return self.translation.lag(self.transcript)

    @property
    def time(self) -> float:
        return self.transcript.clock.now
