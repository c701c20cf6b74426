"""Features of one's own: simultrans train-policy ... features=examples/my_features.py:Few"""

from simultrans.plugins import State


class Few:
    """Can a policy learn from four numbers? Keep each within a few units of zero."""

    names = ("lag", "probability", "attends_to_last_word", "source_ends_in_comma")

    def observe(self, state: State) -> list[float]:
        return [
            state.lag / 2 - 1,
            4 * state.probability - 2,
            state.features["last_word_attention"],
            state.source[-1].endswith(","),
        ]
