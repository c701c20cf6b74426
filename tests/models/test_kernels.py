"""Our CPU kernels give what torch's own layers do."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from simultrans.models.base import Tokens
from simultrans.models.hardware import FreeCores, live_threads
from simultrans.models.int8 import Int8Weight, has_int8
from simultrans.models.layers import GRU, Head, Linear, freeze
from simultrans.models.loss import cross_entropy
from simultrans.models.sublayers import TransformerShape
from simultrans.models.transformer import Transformer


@given(seed=st.integers(0, 99), smoothing=st.sampled_from([0.0, 0.1]))
def test_the_weighted_cross_entropy_is_torchs(seed, smoothing):
    torch.manual_seed(seed)
    logits, labels, weights = (
        torch.randn(9, 6, requires_grad=True),
        torch.randint(6, (9,)),
        torch.randn(9),
    )
    ours = cross_entropy(logits, labels, smoothing, weights)
    theirs = (
        functional.cross_entropy(logits, labels, label_smoothing=smoothing, reduction="none")
        @ weights
    )
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits) for loss in (ours, theirs)))


@pytest.mark.skipif("fbgemm" not in torch.backends.quantized.supported_engines, reason="Needs x86.")
def test_int8_is_close_and_no_row_affects_another():
    torch.manual_seed(0)
    layer, x = Linear(64, 32), torch.randn(5, 64)
    x[0] *= 1000
    exact = layer(x).detach()
    freeze(layer, int8=True)
    assert ((layer(x) - exact).norm(dim=1) < 0.03 * exact.norm(dim=1)).all()
    assert not torch.equal(layer(x), exact) and torch.equal(layer(x)[1:], layer(x[1:]))


@pytest.mark.parametrize("lengths", [[1, 1, 1], [2, 9, 1, 9, 4], [5] * 19])
@pytest.mark.parametrize("afresh", [True, False])
def test_a_frozen_gru_agrees_with_torchs_on_every_real_token(lengths, afresh):
    torch.manual_seed(0)
    gru, lengths = GRU(6, 10, batch_first=True), torch.tensor(lengths)
    x = torch.randn(len(lengths), lengths.max(), 6)
    hidden = None if afresh else torch.randn(len(lengths), 10)
    real = torch.arange(x.shape[1]) < lengths[:, None]
    wanted = gru(x, None if afresh else hidden[None])[0]
    freeze(gru)
    torch.testing.assert_close(gru.continue_from(x, hidden, lengths.numpy())[real], wanted[real])


@pytest.mark.parametrize(
    ("dim", "chosen", "threads"), [(512, None, 1), (512, "3", 3), (768, None, 3)]
)
def test_only_a_narrow_model_is_held_to_one_thread(monkeypatch, dim, chosen, threads):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    if chosen:
        monkeypatch.setenv("OMP_NUM_THREADS", chosen)
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    with live_threads(dim):
        within = torch.get_num_threads()
    after = torch.get_num_threads()
    torch.set_num_threads(before)
    assert (within, after) == (threads, 3)


def test_threads_follow_the_cores_that_other_programs_leave(monkeypatch):
    clocks = [0.0, 0.0]
    monkeypatch.setattr(FreeCores, "_clocks", staticmethod(lambda: tuple(clocks)))
    cores, found = FreeCores(4), []
    for seconds, free in ((0.1, 0), (0.9, 1.2), (1, 0.3), (1, 1.9), (1, 2.4), (1, 60)):
        clocks[:] = clocks[0] + seconds, clocks[1] + free
        found.append(cores())
    assert found == [4, 1, 1, 2, 2, 4]


@pytest.mark.skipif(not has_int8(), reason="Needs x86.")
def test_a_head_in_int8_is_not_swamped_by_an_input_that_all_tokens_weigh_alike():
    torch.manual_seed(0)
    head, plain, x = Head(64, 500), Linear(64, 500), torch.randn(20, 64)
    x[:, 0] = 300
    with torch.no_grad():
        head.weight[:, 0] = 1 + head.weight[:, 0] / 300
    plain.load_state_dict(head.state_dict())
    exact = head(x).detach()
    for layer in (head, plain):
        freeze(layer, int8=True)
    assert (head(x) - exact).abs().max() < 0.05 < 0.5 < (plain(x) - exact).abs().max()


@pytest.mark.skipif(not has_int8(), reason="Needs x86.")
@pytest.mark.parametrize(
    "kind",
    [
        {"norm": "rms", "bias": False, "relative_buckets": 8},
        {"norm": "rms", "bias": False, "gated": True, "activation": "gelu_new"},
        {"norm_first": False, "activation": "swish"},
    ],
    ids=["t5", "flan-t5", "marian"],
)
@pytest.mark.parametrize("attends", [False, True])
def test_in_int8_a_sentences_scores_are_the_same_to_the_last_bit_in_any_batch(kind, attends):
    torch.manual_seed(0)
    sizes = {"dim": 128, "heads": 2, "head_dim": 64, "feed_forward": 1024, "causal": False}
    sizes |= {"source_vocabulary": 99, "target_vocabulary": 99}
    network = Transformer(TransformerShape(encoder_layers=2, decoder_layers=2, **sizes, **kind))
    freeze(network, int8=True)
    lengths = torch.randint(1, 40, (24, 2)).tolist()
    pairs = [[torch.randint(99, (length,)).tolist() for length in pair] for pair in lengths]

    def scores(batch):
        source, target = (Tokens.of(side, "cpu") for side in zip(*batch, strict=True))
        memory, visible = network.memory(source), source.lengths[:, None]
        return network.logits(network.decode(target, memory, visible, None, attends).output)

    assert torch.equal(scores(pairs), torch.cat([scores([pair]) for pair in pairs]))


@pytest.mark.skipif(not has_int8(), reason="Needs x86.")
@pytest.mark.parametrize("width", [5, 64, 77])
def test_int8_after_a_relu_passes_nothing_negative(width):
    torch.manual_seed(0)
    weight, x = Int8Weight(torch.randn(9, width)), torch.randn(4, width)
    x[0] = -1e4 * x[0].abs()
    torch.testing.assert_close(weight.after_relu(x.clone()), weight.after_relu(x.relu()))
