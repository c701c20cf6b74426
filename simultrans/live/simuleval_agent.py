"""An agent for the `simuleval` command. SimulEval is not a dependency: see docs/evaluation.md."""

from argparse import ArgumentParser, Namespace

from simuleval.agents import ReadAction, TextToTextAgent, WriteAction

from simultrans.data.units import MAX_SENTENCE_UNITS
from simultrans.live.session import LiveTranslator


class SimulTransAgent(TextToTextAgent):
    def __init__(self, args: Namespace) -> None:
        # SimulEval gives whole sentences, so the policy runs as it does in `evaluate`.
        self._live = LiveTranslator(
            args.model,
            args.policy,
            args.pair,
            prompt=args.prompt,
            trust_code=args.trust_code,
            segment=False,
            max_lag=MAX_SENTENCE_UNITS,
        )
        self._stream = self._live.stream()
        self._taken = 0
        super().__init__(args)

    @staticmethod
    def add_args(parser: ArgumentParser) -> None:
        parser.add_argument("--model", required=True, help="A model folder or a Hugging Face name.")
        parser.add_argument("--pair", help="Source and target, as in en-de.")
        parser.add_argument("--prompt", help="For a model that must be told to translate {text}.")
        parser.add_argument("--policy", default="auto", help="As for simultrans evaluate.")
        parser.add_argument("--trust-code", action="store_true", help="As for simultrans evaluate.")

    def reset(self) -> None:
        super().reset()
        self._taken = 0

    def policy(self) -> ReadAction | WriteAction:
        """SimulEval sends a new word with every call, so all that is ready goes out at once."""
        source = self.states.source
        finished = self.states.source_finished
        new = source[self._taken :]
        self._taken = len(source)
        words = self._stream.push(" ".join(new), end=finished)
        if not words and not finished:
            return ReadAction()
        # SimulEval cannot add to a word that is out, so a mark that comes later stands alone.
        spaced = self._live.target_unit == "word"
        text = self._live.join(words) if spaced else " ".join(word.strip() for word in words)
        return WriteAction(text, finished=finished)
