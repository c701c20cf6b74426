"""Features of one's own, beside `auto`'s or in their place:

simultrans train-policy ... features=live+examples/my_features.py:Clause
simultrans train-policy ... features=examples/my_features.py:Few
"""

from simultrans.plugins import State


class Clause:
    """German puts its verb last after these words. Does it help to know that one is open?"""

    names = ("in_clause", "words_in_clause")
    openers = frozenset({"dass", "weil", "wenn", "ob", "obwohl", "während", "damit", "als"})

    def observe(self, state: State) -> list[float]:
        for back, word in enumerate(reversed(state.words)):
            if word.endswith(","):
                break
            if word.lower() in self.openers:
                return [1, min(back, 8) / 4]
        return [0, 0]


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
