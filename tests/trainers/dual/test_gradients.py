"""Both gradients against exact enumeration, on a vocabulary with only a few middles."""

import itertools
from collections import Counter

import numpy as np
import pytest
import torch
import toy

from simultrans.data.tokenizers import BOS, EOS, train_tokenizer
from simultrans.envs.round_trip import RoundTripGame
from simultrans.models.base import Tokens
from simultrans.models.language import LMNetwork, LMShape
from simultrans.nmt.folder import NativeModel
from simultrans.nmt.language_model import LanguageModel
from simultrans.nmt.search.beam import Hypothesis, sample
from simultrans.trainers.dual.gradients import (
    backward_columns,
    forward_columns,
    teacher_forced,
    weighted_loss,
)
from simultrans.trainers.dual.settings import dual_settings
from simultrans.trainers.translation.settings import NMTSettings
from simultrans.trainers.translation.supervised import new_network

SENTENCE = "b a b"
PLAIN = {"max_tokens": 2, "label_smoothing": 0.0, "precision": "float32", "alpha": 0.3}
EXACT = PLAIN | toy.UNBIASED
RNG = np.random.default_rng(0)


def words(language, text):
    return train_tokenizer("moses", language, "word", False, 20, Counter(text.split()))


def new_game(architecture, settings):
    """Each model has vocabularies of its own, in another order."""
    torch.manual_seed(0)
    models = []
    for source, target in (
        (words("aa", "a b"), words("bb", "x")),
        (words("bb", "w w x"), words("aa", "b b a")),
    ):
        shape = NMTSettings(
            architecture=architecture, dim=8, feed_forward=8, encoder_layers=1, dropout=0
        )
        network = new_network(shape, len(source.pieces), len(target.pieces))
        models.append(NativeModel(network, source, target))
    tokenizer = words("bb", "v w x")
    lm = LanguageModel(LMNetwork(LMShape(vocabulary=len(tokenizer.pieces), dim=8)), tokenizer)
    return *models, lm, RoundTripGame(*(model.translator() for model in models), lm, settings)


def token_log_probabilities(model, text, tokens, temperature=1.0, barred=()):
    cpu = torch.device("cpu")
    source = Tokens.of([[*model.source.encode(text), EOS]], cpu)
    target = Tokens.of([[BOS, *tokens]], cpu)
    logits = model.network(source, target, source.lengths[:, None].expand_as(target.ids))
    logits = logits.index_fill(1, torch.tensor(barred, dtype=torch.long), -torch.inf) / temperature
    return logits.log_softmax(dim=1)[range(len(tokens) + 1), [*tokens, EOS]]


def enumerate_middles(forward, settings):
    """Every middle with its chance. After two tokens the end is forced."""
    barred = forward.target.unwritable()
    free = [t for t in range(len(forward.target.pieces)) if t not in (*barred, EOS)]
    middles = [list(m) for n in range(3) for m in itertools.product(free, repeat=n)]
    each = (
        token_log_probabilities(forward, SENTENCE, m, settings.temperature, barred) for m in middles
    )
    return middles, torch.stack([scores[:2].sum() for scores in each]).exp()


@pytest.mark.parametrize("architecture", ["gru", "transformer"])
@pytest.mark.parametrize(
    "values",
    [{}, {"baseline": False, "per_token": False, "temperature": 1.0}],
    ids=["baseline", "plain"],
)
def test_both_gradients_equal_exact_enumeration(architecture, values):
    settings = dual_settings(EXACT | values)
    forward, backward, lm, game = new_game(architecture, settings)
    middles, chances = enumerate_middles(forward, settings)
    assert chances.sum().item() == pytest.approx(1, abs=1e-5)

    rewards = []
    for middle in middles:
        text, reduce = (
            forward.target.decode(middle),
            torch.mean if settings.per_token else torch.sum,
        )
        tokens, labels = lm.teacher_forcing([lm.tokenizer.encode(text)])
        fluency = lm.network(tokens).log_softmax(dim=1)[range(len(labels)), labels].detach()
        recovery = token_log_probabilities(backward, text, backward.target.encode(SENTENCE))
        rewards.append(settings.alpha * reduce(fluency) + (1 - settings.alpha) * reduce(recovery))
    expected_reward = chances @ torch.stack(rewards)

    (trips,) = game.judge([SENTENCE], [[Hypothesis(m, 0.0, len(m) == 2) for m in middles]])
    assert [trip.reward for trip in trips] == pytest.approx([r.item() for r in rewards], abs=1e-4)
    for model, columns_of in (
        (forward, lambda pair: forward_columns([pair], forward.codec, settings, RNG)),
        (backward, lambda pair: backward_columns([pair], [], backward.codec, settings)),
    ):
        # The trainer's loss, averaged over every pair of samples that it could draw.
        loss = 0
        for i, j in itertools.combinations_with_replacement(range(len(trips)), 2):
            if batch := {k: torch.tensor(v) for k, v in columns_of([trips[i], trips[j]]).items()}:
                logits = teacher_forced(model.network, [BOS], batch, settings)
                chance = (chances[i] * chances[j]).item() * (1 + (i != j))
                loss += chance * weighted_loss(logits, batch, model.target.unwritable(), settings)
        parameters = list(model.network.parameters())
        exact = torch.autograd.grad(expected_reward, parameters, retain_graph=True)
        assert max(gradient.abs().max() for gradient in exact) > 1e-2
        torch.testing.assert_close(
            torch.autograd.grad(-loss, parameters), exact, atol=1e-4, rtol=1e-3
        )


@pytest.mark.parametrize("architecture", ["gru", "transformer"])
def test_on_a_beam_the_better_middle_is_preferred_and_reconstructed_from(architecture):
    settings = dual_settings(PLAIN | {"forward_share": 1.0})
    forward, backward, _, game = new_game(architecture, settings)
    beam = [Hypothesis(forward.target.encode(text), 0.0, text == "x x") for text in ("x", "x x")]
    (trips,) = game.judge([SENTENCE], [beam])
    worse, better = sorted(trips, key=lambda trip: trip.reward)
    barred = forward.target.unwritable()
    chances = [
        token_log_probabilities(forward, SENTENCE, trip.tokens, barred=barred)[:2].sum()
        for trip in (better, worse)
    ]
    recovery = token_log_probabilities(backward, better.text, backward.target.encode(SENTENCE))
    for model, objective, columns in (
        (
            forward,
            (better.reward - worse.reward) * (chances[0] - chances[1]) / 2,
            forward_columns([trips], forward.codec, settings, RNG),
        ),
        (
            backward,
            (1 - settings.alpha) * recovery.sum(),
            backward_columns([trips], [], backward.codec, settings),
        ),
    ):
        batch = {key: torch.tensor(column) for key, column in columns.items()}
        logits = teacher_forced(model.network, [BOS], batch, settings)
        loss = weighted_loss(logits, batch, model.target.unwritable(), settings)
        parameters = list(model.network.parameters())
        exact = torch.autograd.grad(objective, parameters)
        assert max(gradient.abs().max() for gradient in exact) > 1e-3
        torch.testing.assert_close(
            torch.autograd.grad(-loss, parameters), exact, atol=1e-5, rtol=1e-3
        )


def test_a_share_of_the_sentences_gives_the_whole_games_gradient_on_average():
    settings = dual_settings(PLAIN)
    forward, _, _, game = new_game("gru", settings)
    beam = [Hypothesis(forward.target.encode(text), 0.0, False) for text in ("x", "x x")]
    gaps = {"a": 0.0, "b": 1.0, "a a": 2.0, "a b": -3.0, "b a": 2.0, "b b": 40.0}
    games = [
        [first._replace(reward=gaps[first.sentence]), second._replace(reward=0.0)]
        for first, second in game.judge(list(gaps), [beam] * len(gaps))
    ]

    def weights(settings, rng):
        columns = forward_columns(games, forward.codec, settings, rng)
        rows = zip(columns["source"], columns["labels"], columns["weights"], strict=True)
        return {(tuple(a[a >= 0]), tuple(b[b >= 0])): w.sum() for a, b, w in rows}

    whole = weights(dual_settings(PLAIN | {"forward_share": 1.0}), RNG)
    rng, mean, rows = np.random.default_rng(1), Counter(), 0
    for _ in range(4000):
        drawn = weights(settings, rng)
        mean.update({key: weight / 4000 for key, weight in drawn.items()})
        rows += len(drawn) / 4000
    assert dict(mean) == pytest.approx(whole, rel=0.25) and rows < len(whole) / 3


def test_the_game_samples_middles_as_often_as_the_gradient_assumes():
    settings = dual_settings(EXACT | {"samples": 4000, "temperature": 2.0})
    forward, _, _, game = new_game("gru", settings)
    middles, chances = enumerate_middles(forward, settings)
    (trips,) = game.play([SENTENCE], seed=0)
    drawn = Counter(tuple(trip.tokens) for trip in trips)
    shares = np.array([drawn[tuple(middle)] for middle in middles]) / len(trips)
    assert shares == pytest.approx(chances.detach().numpy(), abs=0.025)
    assert all(trip.capped == (len(trip.tokens) == 2) for trip in trips)


def test_against_greedy_the_greedy_translation_leads_and_no_other_repeats_it():
    settings = dual_settings(PLAIN | toy.AGAINST_GREEDY | {"samples": 3})
    forward, _, _, game = new_game("gru", settings)
    (trips,) = game.play([SENTENCE], 0)
    model = forward.translator()
    (greedy,) = sample(model, [model.encode(SENTENCE)], 0.0, torch.Generator(), 2)
    assert trips[0].tokens == greedy.tokens
    assert len({tuple(trip.tokens) for trip in trips}) == len(trips) > 1
    judged = 0.3 * trips[0].fluency + 0.7 * trips[0].reconstruction
    assert trips[0].reward == pytest.approx(judged + 0.5 * greedy.log_probability)


@pytest.mark.parametrize(
    ("rewards", "weights"),
    [
        ([-5, -9, -6], []),  # Greedy is the best.
        ([-5, -4.5, -9], []),  # Too close to call.
        ([-5, -4, -3], [-0.5, 0.5]),
        ([-500, -9, -3], [-1, 1]),  # A loop counts no more than any clear loss.
    ],
)
def test_against_greedy_only_a_clearly_better_translation_teaches(rewards, weights):
    settings = dual_settings(PLAIN | toy.AGAINST_GREEDY)
    forward, _, _, game = new_game("gru", settings)
    beam = [Hypothesis(forward.target.encode("x " * n), 0.0, False) for n in (1, 2, 3)]
    (trips,) = game.judge([SENTENCE], [beam])
    trips = [trip._replace(reward=reward) for trip, reward in zip(trips, rewards, strict=True)]
    columns = forward_columns([trips], forward.codec, settings, RNG)
    assert (columns["weights"][:, 0].tolist() if columns else []) == weights
    if columns:
        assert (columns["labels"] >= 0).sum(1).tolist() == [len(beam[i].tokens) + 1 for i in (0, 2)]
