"""BLEU and chrF, both computed by sacreBLEU."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.helpers import extract_all_word_ngrams

_ORDER = 4


def corpus_bleu(
    hypotheses: Sequence[str], references: Sequence[str], lowercase: bool
) -> tuple[float, str]:
    """The score from 0 to 100, and its signature."""
    metric = BLEU(lowercase=lowercase, force=True)
    return metric.corpus_score(hypotheses, [references]).score, str(metric.get_signature())


def corpus_chrf(
    hypotheses: Sequence[str], references: Sequence[str], lowercase: bool
) -> tuple[float, str]:
    metric = CHRF(lowercase=lowercase)
    return metric.corpus_score(hypotheses, [references]).score, str(metric.get_signature())


def bleu_statistics(
    hypotheses: Sequence[str], references: Sequence[str], lowercase: bool
) -> np.ndarray:
    """[sentences, 10]: the counts that `bleu_from_statistics` needs, summed over any subset."""
    metric = BLEU(lowercase=lowercase, effective_order=True)
    scores = (metric.sentence_score(h, [r]) for h, r in zip(hypotheses, references, strict=True))
    return np.array([[s.sys_len, s.ref_len, *s.counts, *s.totals] for s in scores], np.int64)


def bleu_from_statistics(sums: Sequence[int]) -> float:
    counts = list(sums[2 : 2 + _ORDER])
    totals = list(sums[2 + _ORDER :])
    return BLEU.compute_bleu(counts, totals, sums[0], sums[1], "exp").score


_tokenizer = BLEU().tokenizer


@lru_cache(1 << 16)
def _tokens(word: str) -> str:
    return _tokenizer(word.lower())


class SentenceBLEU:
    """The reward's BLEU against one reference: 0 to 1, case-insensitive, add-one smoothed.

    Equal to sacreBLEU's `sentence_bleu(smooth_method="add-k", lowercase=True)`, but the reference's
    n-grams are counted once and words are tokenised once, as an episode scores many prefixes.
    """

    def __init__(self, reference: Sequence[str]) -> None:
        text = " ".join(map(_tokens, reference))
        self._ngrams, self._length = extract_all_word_ngrams(text, 1, _ORDER)

    def __call__(self, words: Sequence[str]) -> float:
        ngrams, length = extract_all_word_ngrams(" ".join(map(_tokens, words)), 1, _ORDER)
        correct = [0] * _ORDER
        for ngram in ngrams.keys() & self._ngrams.keys():
            correct[len(ngram) - 1] += min(ngrams[ngram], self._ngrams[ngram])
        totals = [max(length - n, 0) for n in range(_ORDER)]
        score = BLEU.compute_bleu(correct, totals, length, self._length, "add-k", 1, True)
        return score.score / 100
