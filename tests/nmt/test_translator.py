"""The incremental translator, on every architecture, against plain teacher-forced passes."""

import numpy as np
import pytest
import torch
import toy
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from simultrans.models.base import Tokens, padded
from simultrans.models.layers import Dropout
from simultrans.models.loss import cross_entropy
from simultrans.nmt.interface import Detail
from simultrans.nmt.loading import load_translator
from simultrans.nmt.search.beam import beam_search, sample, translate_whole
from simultrans.nmt.translator import LocalTranslator
from simultrans.policies.driver import drive
from simultrans.policies.machine import Action, Machine
from simultrans.policies.rules import Batch, Random, WaitK

SOURCES = [source.split() for source, _ in toy.pairs(8, 5)] + [["ana"], ["unseen", "wörds", "</s>"]]
CPU = torch.device("cpu")


def forced(model, source, target, visible):
    """Log-probabilities after each of start + target."""
    tokens = Tokens.of([[*model.codec.start, *target]], CPU)
    logits = model.network(Tokens.of([source], CPU), tokens, padded([visible], CPU))
    return logits.log_softmax(dim=1)


@given(seed=st.integers(0, 1000))
def test_incremental_decoding_equals_the_teacher_forced_pass(untrained, seed):
    model, rng = untrained.model, np.random.default_rng(seed)
    words = SOURCES[seed % 8]
    machine, target, visible = Machine(words), [], []
    while not machine.ended:
        machine.receive(untrained.answer([machine.request(Detail.SCALARS)])[0])
        read = list(model.codec.source(machine.source).ids)
        tokens = machine.candidate.tokens
        path = visible if model.network.causal else [len(read)] * len(target)
        # A causal model is even given the unread words: its mask must hide them.
        source = model.encode(" ".join(words)) if model.network.causal else read
        scores = forced(model, source, [*target, *tokens], path + [len(read)] * (len(tokens) + 1))
        expected = scores[len(target), tokens[0]].exp().item()
        assert machine.answer.scalars.probability == pytest.approx(expected, rel=1e-3)
        action = Action(rng.integers(2))
        if action == Action.COMMIT:
            target, visible = [*target, *tokens], visible + [len(read)] * len(tokens)
        machine.act(action)


def outputs(translator, policy, batch):
    return [(m.words, m.delays) for m in drive(translator, policy, SOURCES, batch=batch)]


def test_no_result_depends_on_batch_size_or_cache(untrained):
    policy = Random(0.6, seed=1)
    together = outputs(LocalTranslator(untrained.model, 16), policy, 100)
    assert outputs(LocalTranslator(untrained.model, 16), policy, 1) == together
    assert outputs(LocalTranslator(untrained.model, 0.02), policy, 3) == together
    assert len({tuple(words) for words, _ in together}) > 5, "The model must heed its source."


def test_padding_changes_no_logit(untrained):
    model = untrained.model
    sources = [model.encode(" ".join(words)) for words in SOURCES[:4]]
    targets = [list(range(270, 272 + 3 * i)) for i in range(4)]
    paths = [[len(s)] * (len(t) + 1) for s, t in zip(sources, targets, strict=True)]
    inputs = Tokens.of([[*model.codec.start, *t] for t in targets], CPU)
    together = model.network(Tokens.of(sources, CPU), inputs, padded(paths, CPU)).log_softmax(1)
    alone = torch.cat([forced(model, *row) for row in zip(sources, targets, paths, strict=True)])
    torch.testing.assert_close(together, alone, atol=1e-4, rtol=1e-4)


def test_work_is_reused_and_the_caches_are_bounded(translator):
    sources = [source.split() for source, _ in toy.pairs(300, 9)]
    roomy, tight = LocalTranslator(translator.model, 64), LocalTranslator(translator.model, 0.3)
    first = [m.words for m in drive(roomy, WaitK(2), sources)]
    computed = roomy.computed
    assert [m.words for m in drive(roomy, WaitK(2), sources)] == first
    assert roomy.computed == computed

    capacities = tight.decoder.sources.capacity, tight.decoder.targets.capacity
    assert [m.words for m in drive(tight, WaitK(2), sources, batch=4)] == first
    assert len(tight.steps) <= tight.steps.capacity < computed
    assert (tight.decoder.sources.capacity, tight.decoder.targets.capacity) == capacities


def test_batch_computes_no_state_before_the_source_ends(translator):
    fresh = LocalTranslator(translator.model)
    (machine,) = drive(fresh, Batch(), SOURCES[:1])
    assert fresh.computed == len(machine.words) + 1  # One token a word, and the end token.


def test_the_batch_policy_is_greedy_search_and_a_beam_of_one(translator):
    texts = [" ".join(words) for words in SOURCES[:8]]
    greedy = translate_whole(translator.model, texts)
    assert [" ".join(m.words) for m in drive(translator, Batch(), SOURCES[:8])] == greedy
    found = beam_search(translator.model, [translator.model.encode(text) for text in texts], 1)
    assert [translator.model.codec.decode(ranked[0].tokens) for ranked in found] == greedy


def test_searches_report_true_probabilities_whatever_the_batch(untrained):
    model = untrained.model
    sources = [model.encode(" ".join(words)) for words in SOURCES[-3:]]
    beams = beam_search(model, sources, 3)
    drawn = sample(model, sources, 1.0, torch.Generator().manual_seed(0))
    for source, ranked, one in zip(sources, beams, drawn, strict=True):
        assert len({tuple(h.tokens) for h in ranked}) == 3
        assert [h.tokens for h in beam_search(model, [source], 3)[0]] == [h.tokens for h in ranked]
        for tokens, log_probability, _ in (*ranked, one):
            scores = forced(model, source, tokens, [len(source)] * (len(tokens) + 1))
            total = scores[range(len(scores)), [*tokens, model.codec.end]].sum().item()
            assert log_probability == pytest.approx(total, abs=1e-2)


def test_sampling_follows_its_seed(translator):
    texts = [" ".join(words) for words in SOURCES]
    draws = [translate_whole(translator.model, texts, temperature=2, seed=s) for s in (1, 1, 2)]
    assert draws[0] == draws[1] != draws[2]


def test_our_loss_equals_torchs():
    torch.manual_seed(0)
    logits, labels = torch.randn(150, 4000, requires_grad=True), torch.randint(4000, (150,))
    ours = cross_entropy(logits * 3, labels, 0.1)
    theirs = functional.cross_entropy(logits * 3, labels, label_smoothing=0.1)
    torch.testing.assert_close(ours, theirs)
    gradients = [torch.autograd.grad(2 * loss, logits)[0] for loss in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-7, rtol=1e-3)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.25)(torch.ones(999, 101))
    assert (dropped == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.02)


def test_more_sentences_than_the_cache_holds_are_each_encoded_once(toy_model, monkeypatch):
    translator, encoded = load_translator(toy_model, cache_mb=4), []
    encode = translator.model.network.encode
    monkeypatch.setattr(
        translator.model.network, "encode", lambda t: encoded.append(t.sizes.sum()) or encode(t)
    )
    sources = {source for source, _ in toy.pairs(1500, 6)}
    tokens = sum(len(translator.model.encode(source)) for source in sources)
    assert tokens > 2 * translator.decoder.cached_tokens
    assert len(list(drive(translator, Batch(), map(str.split, sources), batch=1500))) == len(
        sources
    )
    assert sum(encoded) <= tokens
