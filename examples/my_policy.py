"""A policy of one's own: simultrans translate --policy examples/my_policy.py:Grammarian ..."""

from simultrans.plugins import State

OPEN_ENDED = {"the", "a", "an", "of", "to", "not", "is", "are", "was", "has", "have", "will"}


class Grammarian:
    """Never commits after a word that needs the next one, and otherwise trusts the translator."""

    def commits(self, state: State) -> bool:
        if state.lag >= 6:
            return True
        if state.lag < 2 or state.source[-1].lower() in OPEN_ENDED:
            return False
        return state.probability > 0.5
