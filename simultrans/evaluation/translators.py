"""One model, in whichever precision each of an evaluation's policies calls for."""

import os

from simultrans.nmt.interface import PlacedTranslator
from simultrans.nmt.loading import Model


class Translators:
    def __init__(
        self,
        model: str | os.PathLike[str],
        pair: str | None = None,
        prompt: str | None = None,
        precision: str = "auto",
    ) -> None:
        self._model, self._precision = Model(model, pair, prompt), precision
        self.name, self.info = model, self._model.info
        self._last: PlacedTranslator | None = None

    def get(self, simultaneous: bool, fresh: bool = False) -> PlacedTranslator:
        """Unless `fresh`, its caches hold the work of the policies before."""
        wanted = self.runs_as(simultaneous)["precision"]
        if fresh or self._last is None or self._last.precision != wanted:
            self._last = None
            self._last = self._model.translator(self._precision, simultaneous)
        return self._last

    def runs_as(self, simultaneous: bool) -> dict[str, str]:
        return self._model.runs_as(self._precision, simultaneous)
