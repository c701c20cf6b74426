"""Training the segmenter that ships, on written sentences run together in a random order."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from simultrans.live.segmentation.recurrent import RecurrentSegmenter
from simultrans.live.text.words import bare
from simultrans.models.sentence_ends import CLAUSE_END, NO_MARK, SENTENCE_END, WIDTH

_VOCABULARY = 3000
_COMMON = 200
_EPOCHS = 8
_BATCH = 48
_WINDOW = 40
_HIDDEN_SHARE = 0.25  # Of the less common words, as a talk is full of words that it never saw.
_NEXT_WORD_WEIGHT = 0.2  # Guessing the next common word teaches it grammar.


def train_segmenter(
    sentences: Sequence[Sequence[str]], threshold: float, pressure: float, seed: int = 0
) -> RecurrentSegmenter:
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    written = [kept for words in sentences if len(kept := list(filter(bare, words))) > 1]
    counts = Counter(bare(word) for words in written for word in words)
    segmenter = RecurrentSegmenter(
        [w for w, _ in counts.most_common(_VOCABULARY)], threshold, pressure
    )
    rows = []  # For each word, its features and the mark after it.
    for words in written:
        marks = [*(CLAUSE_END if w[-1] in ",;:—" else NO_MARK for w in words[:-1]), SENTENCE_END]
        features = (segmenter.features(bare(word)) for word in words)
        rows.append(np.column_stack([list(features), marks]))

    network = segmenter.network.train()
    next_word = torch.nn.Linear(WIDTH, _COMMON)
    parameters = [*network.parameters(), *next_word.parameters()]
    steps = max(counts.total() // (_BATCH * _WINDOW), 1)
    optimizer = torch.optim.AdamW(parameters, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=_EPOCHS * steps)
    for _ in range(_EPOCHS):
        stream = np.concatenate([rows[i] for i in rng.permutation(len(rows))])
        openings = np.flatnonzero(stream[:, -1] == SENTENCE_END) + 1
        for _ in range(steps):
            # Live, a window starts at the last cut, which is right about half the time.
            starts = [rng.choice(openings, _BATCH // 2), rng.choice(len(stream), _BATCH // 2)]
            places = np.concatenate(starts)[:, None] + np.arange(_WINDOW)
            batch = torch.from_numpy(stream[places % len(stream)])
            given = batch[..., :-1].clone()
            ranks = batch[..., 0]
            given[..., 0] *= (torch.rand(ranks.shape) > _HIDDEN_SHARE) | (ranks < _COMMON)
            logits, states = network(given)
            loss = cross_entropy(logits[:, 1:].mT, batch[:, :-1, -1])
            following = ranks[:, 1:].clamp(max=_COMMON - 1)
            loss += _NEXT_WORD_WEIGHT * cross_entropy(next_word(states[:, :-1]).mT, following)
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimizer.step()
            schedule.step()
    network.eval()
    return segmenter
