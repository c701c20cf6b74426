"""A reward of one's own: simultrans train-policy ... reward=examples/my_reward.py:Punctual"""

from simultrans.plugins import Progress


class Punctual:
    """A point for each word in its right place, less a little for each word of lag behind it.

    This is the score so far. A step's reward is the change in it.
    """

    def score(self, progress: Progress) -> float:
        pairs = zip(progress.words, progress.reference, strict=False)
        right = sum(word == wanted for word, wanted in pairs)
        lag = sum(max(delay - written, 0) for written, delay in enumerate(progress.delays, 1))
        return (right - 0.05 * lag) / max(len(progress.reference), 1)
