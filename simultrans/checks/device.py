"""Every back end on a device, checked against the CPU and timed. It needs no Ray and no network:
the models are small, with random weights, over a made-up vocabulary."""

import copy
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from simultrans.models.base import Tokens
from simultrans.models.gru import GRUShape, GRUTranslator
from simultrans.models.hardware import has_bfloat16, mixed_precision
from simultrans.models.int8 import has_int8
from simultrans.models.sublayers import TransformerShape
from simultrans.models.transformer import Transformer
from simultrans.nmt.codec import Codec, SourceTokens
from simultrans.nmt.folder import load_weights, save_weights
from simultrans.nmt.interface import END, Detail, Request
from simultrans.nmt.loading import place
from simultrans.nmt.model import ModelInfo, TranslationModel
from simultrans.nmt.native import NativeDecoder
from simultrans.nmt.pretrained.causal import CausalDecoder
from simultrans.nmt.pretrained.converted import convert
from simultrans.nmt.pretrained.seq2seq import Seq2SeqDecoder
from simultrans.nmt.translator import LocalTranslator

_VOCABULARY = 2000
_DIM = 128
_WORDS = 12
_CPU = torch.device("cpu")
# The most that the logarithm of a candidate's probability may differ from the CPU's, on average.
TOLERANCE = {"float32": 0.005, "float16": 0.02, "bfloat16": 0.1, "int8": 0.1}


class NumberCodec(Codec):
    """Each word is a token's number."""

    source_unit = target_unit = "word"
    unwritable = ()

    def __init__(self, start: tuple[int, ...]) -> None:
        self.start = start
        super().__init__([f" {token}" for token in range(_VOCABULARY)], [2])

    def _encode_source(self, words: tuple[str, ...]) -> SourceTokens:
        ids = tuple(int(word) for word in words if word != END)
        return SourceTokens(ids, tuple(range(len(ids) + 1)))

    def labels(self, translation: str) -> list[int]:
        return [*map(int, translation.split()), self.end]

    def _spell(self, tokens: tuple[int, ...]) -> str:
        return "-".join(map(str, tokens))


def _gru() -> GRUTranslator:
    sizes = {"source_vocabulary": _VOCABULARY, "target_vocabulary": _VOCABULARY}
    return GRUTranslator(GRUShape(**sizes, dim=_DIM, embedding_dim=_DIM, decoder_layers=2))


def _transformer() -> Transformer:
    sizes: dict[str, Any] = {"source_vocabulary": _VOCABULARY, "target_vocabulary": _VOCABULARY}
    sizes |= {"encoder_layers": 2, "decoder_layers": 2, "heads": 4, "head_dim": _DIM // 4}
    return Transformer(TransformerShape(**sizes, dim=_DIM, feed_forward=_DIM))


def _from_config(loader: Any, kind: str, **sizes: Any) -> Any:
    config = transformers.AutoConfig.for_model(kind, vocab_size=_VOCABULARY, **sizes)
    return loader.from_config(config, attn_implementation="eager")


def _t5() -> Any:
    sizes = {"d_model": _DIM, "d_ff": _DIM, "d_kv": 32, "num_heads": 4, "num_layers": 2}
    return _from_config(transformers.AutoModelForSeq2SeqLM, "t5", **sizes)


def _m2m100() -> Any:
    each = {"layers": 2, "attention_heads": 4, "ffn_dim": _DIM}
    sizes = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in each.items()}
    return _from_config(transformers.AutoModelForSeq2SeqLM, "m2m_100", d_model=_DIM, **sizes)


def _llama() -> Any:
    sizes = {"hidden_size": _DIM, "intermediate_size": _DIM, "num_hidden_layers": 2}
    return _from_config(transformers.AutoModelForCausalLM, "llama", num_attention_heads=4, **sizes)


BACK_ENDS: dict[str, tuple[Callable[[], Any], Any]] = {
    "native GRU": (_gru, NativeDecoder),
    "native Transformer": (_transformer, NativeDecoder),
    "converted T5": (lambda: convert(_t5()), NativeDecoder),
    "seq2seq": (_m2m100, Seq2SeqDecoder),
    "causal": (_llama, CausalDecoder),
}


def random_model(name: str) -> TranslationModel:
    torch.manual_seed(0)
    build, decoder = BACK_ENDS[name]
    info = ModelInfo(name, "xx-yy", name, "word", "word", _DIM, _DIM)
    codec = NumberCodec(() if decoder is CausalDecoder else (2,))
    return TranslationModel(build(), codec, info, decoder, float16_is_safe="T5" not in name)


def requests(streams: int) -> list[list[Request]]:
    """A round for each word read. The streams stand at different positions."""
    rng = np.random.default_rng(0)
    texts = rng.integers(3, _VOCABULARY, (streams, 2, 2 * _WORDS)).tolist()
    return [
        [
            Request(
                tuple(map(str, source[: read + i % _WORDS])),
                tuple(target[: read - 1]),
                tuple(range(1 + i % _WORDS, read + i % _WORDS)),
                detail=Detail.VECTORS,
            )
            for i, (source, target) in enumerate(texts)
        ]
        for read in range(1, _WORDS + 1)
    ]


def _run(
    model: TranslationModel, device: torch.device, precision: str, rounds: Sequence[list[Request]]
) -> tuple[np.ndarray, float, float]:
    """Each candidate's log-probability, the seconds for a request, and device syncs per step."""
    placed = place(replace(model, network=copy.deepcopy(model.network)), device, precision)
    with warnings.catch_warnings(action="ignore"):  # cuDNN's, on a GRU in bfloat16.
        LocalTranslator(placed, 64).answer(rounds[0])  # Kernels are compiled on first use.
    translator = LocalTranslator(placed, 256)
    with warnings.catch_warnings(record=True, action="always") as caught:
        if device.type == "cuda":
            torch.cuda.set_sync_debug_mode("warn")
        started = time.perf_counter()
        answers = [answer for batch in rounds for answer in translator.answer(batch)]
        seconds = time.perf_counter() - started
        if device.type == "cuda":
            torch.cuda.set_sync_debug_mode("default")
    syncs = sum("synchroniz" in str(warning.message) for warning in caught or ())
    chances = [answer.scalars.probability for answer in answers if answer.scalars]
    return np.log(chances), seconds / len(answers), syncs / translator.passes


def check_back_ends(device: torch.device, streams: int) -> Iterator[dict[str, Any]]:
    precisions = ["float32"]
    if has_bfloat16(device):
        precisions.append("bfloat16")
    if device.type != "cpu":
        precisions.append("float16")
    elif has_int8():
        precisions.append("int8")
    rounds = requests(streams)
    for name in BACK_ENDS:
        model = random_model(name)
        exact, on_cpu, _ = _run(model, _CPU, "float32", rounds)
        for precision in (p for p in precisions if p != "float16" or model.float16_is_safe):
            found, seconds, syncs = _run(model, device, precision, rounds)
            error = float(np.abs(found - exact).mean())
            yield {
                "back end": name,
                "precision": precision,
                "error × 100": 100 * error,
                "ms/request": seconds * 1e3,
                "speed over CPU": on_cpu / seconds,
                "syncs/step": syncs if device.type == "cuda" else "-",
                "agrees": error <= TOLERANCE[precision],
            }


def gru_trains_and_resumes(device: torch.device) -> bool:
    """Whether a GRU keeps out of float16 under mixed precision, and its weights come back whole."""
    network = _gru().to(device)
    restored = _gru().to(device)
    kinds: list[torch.dtype] = []
    network.encoder.register_forward_hook(lambda _, __, output: kinds.append(output[0].dtype))
    tokens = Tokens.of([[5, 6, 7], [8, 9]], device)
    with mixed_precision(device, "auto"):
        logits = network(tokens, tokens, tokens.lengths[:, None])
    logits.float().square().mean().backward()
    with tempfile.TemporaryDirectory() as scratch:
        save_weights(network, Path(scratch, "weights"))
        load_weights(restored, Path(scratch, "weights"))
    pairs = list(zip(network.parameters(), restored.parameters(), strict=True))
    learns = all(p.grad is not None and p.grad.isfinite().all() and p.grad.any() for p, _ in pairs)
    return learns and torch.float16 not in kinds and all(torch.equal(*pair) for pair in pairs)
