"""Rewards of one's own. The first judges one word at a time, so stored grids can serve it:

simultrans train-policy ... reward=examples/my_reward.py:Careful
simultrans train-policy ... reward=examples/my_reward.py:Punctual
"""

from simultrans.plugins import Commit, Progress


class Careful:
    """A wrong name or number costs three times what another word does."""

    def loss(self, commit: Commit) -> float:
        first = commit.state.candidate[0]
        return (1 - commit.support) * (3 if first.isupper() or first.isdigit() else 1)


class Punctual:
    """A point for each word in its right place, less a little for each word of lag behind it.

    This is the score so far. A step's reward is the change in it.
    """

    def score(self, progress: Progress) -> float:
        pairs = zip(progress.words, progress.reference, strict=False)
        right = sum(word == wanted for word, wanted in pairs)
        lag = sum(max(delay - written, 0) for written, delay in enumerate(progress.delays, 1))
        return (right - 0.05 * lag) / max(len(progress.reference), 1)
