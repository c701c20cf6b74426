"""Dual inference from Python."""

from collections.abc import Sequence

from simultrans.data import units
from simultrans.errors import UserError
from simultrans.nmt.loading import Model
from simultrans.nmt.search.judge import Weights
from simultrans.nmt.search.searcher import Searcher
from simultrans.nmt.search.settings import JUDGED_BEAM, Name, Search
from simultrans.offline.lines import joined, search_lines


class DualTranslator:
    """Translates whole sentences as `simultrans translate --reverse` does."""

    def __init__(
        self,
        model: Name,
        reverse: Name,
        lm: Name | None = None,
        *,
        pair: str | None = None,
        prompt: str | None = None,
        reverse_prompt: str | None = None,
        beam: int = JUDGED_BEAM,
        temperature: float = 0.0,
        seed: int = 0,
    ) -> None:
        how = Search(beam, temperature, seed, reverse, reverse_prompt, lm)
        self._translator = Model(model, pair, prompt).translator(simultaneous=False)
        self._search = Searcher(how, self._translator, model)

    @property
    def weights(self) -> Weights:
        """Of the reverse model, the language model and the length. They can be set."""
        return self._search.weights

    @weights.setter
    def weights(self, values: Sequence[float]) -> None:
        self._search.weights = Weights(*values)

    def fit(self, sources: Sequence[str], references: Sequence[str]) -> Weights:
        """Choose the weights on validation text. A few hundred sentences are enough."""
        if not sources or len(sources) != len(references):
            raise UserError("Give some sentences, and one reference for each.")
        assert self._search.judge is not None
        self.weights = self._search.judge.fit(sources, references, self._search.candidates(sources))
        return self.weights

    def translate(self, sentences: Sequence[str]) -> list[str]:
        if isinstance(sentences, str):
            raise UserError("Give a list of sentences, and not one string.")
        info = self._translator.info
        sources = [
            units.split_sentence(text, info.source_unit, f"Sentence {number}")
            for number, text in enumerate(sentences, 1)
        ]
        lines = search_lines(self._translator, self._search, sources)
        return [units.join(joined(written)[0], info.target_unit) for written in lines]
