"""Wait-k as it is usually done: each prefix goes to a whole-sentence decoder, which is forced
through the words already written and stopped at the next one."""

from collections.abc import Callable
from typing import Any

import torch
import transformers

from benchmarks.probe import Engine
from simultrans.nmt.codec import Codec
from simultrans.nmt.pretrained import hub

_WORD_TOKENS = 12
_SENTENCE_TOKENS = 150

Ids = tuple[int, ...]
# Given sources, the target tokens to go on from, and whether to finish: the tokens that follow.
Continue = Callable[[list[Ids], list[Ids], bool], list[list[int]]]


def retranslating(go_on: Continue, codec: Codec, k: int) -> Engine:
    written: dict[int, Ids] = {}

    def step(heard: dict[int, tuple[list[str], bool]]) -> dict[int, list[str]]:
        for final in (False, True):
            due = [
                i for i, (words, end) in heard.items() if end == final and (end or len(words) >= k)
            ]
            if not due:
                continue
            sources = [codec.source(tuple(heard[i][0])).ids for i in due]
            found = go_on(sources, [written.setdefault(i, ()) for i in due], final)
            for i, tokens in zip(due, found, strict=True):
                over = (
                    n
                    for n, t in enumerate(tokens)
                    if t in codec.stops or (n and not final and codec.opens[t])
                )
                written[i] += tuple(tokens[: next(over, None)])
        return {i: codec.decode(written.get(i, ())).split() for i in heard}

    return step


def generate(model: str, codec: Codec) -> Continue:
    """transformers' own, which cannot batch targets of unequal length."""
    seq2seq = hub.pretrained(transformers.AutoConfig, model).is_encoder_decoder
    loader = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
    network = hub.pretrained(loader, model, dtype=torch.float32)

    def one(source: Ids, target: Ids, final: bool) -> list[int]:
        given = codec.start + target if seq2seq else source + target

        def is_whole(ids: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            last = int(ids[0, -1])
            new = ids.shape[1] - len(given)
            return torch.tensor(
                [last in codec.stops or (new > 1 and not final and codec.opens[last])]
            )

        inputs = (
            {"input_ids": source, "decoder_input_ids": given} if seq2seq else {"input_ids": given}
        )
        output = network.generate(
            **{name: torch.tensor([ids]) for name, ids in inputs.items()},
            max_new_tokens=_SENTENCE_TOKENS if final else _WORD_TOKENS,
            num_beams=1,
            do_sample=False,
            stopping_criteria=[is_whole],
        )
        return output[0, len(given) :].tolist()

    return lambda sources, targets, final: [
        one(s, t, final) for s, t in zip(sources, targets, strict=True)
    ]


def ctranslate2_int8(model: str, codec: Codec, scratch: str) -> Continue:
    import ctranslate2

    tokenizer = hub.load_tokenizer(model)
    folder = f"{scratch}/ct2"
    ctranslate2.converters.TransformersConverter(model).convert(folder, quantization="int8")
    engine = ctranslate2.Translator(
        folder, compute_type="int8", intra_threads=torch.get_num_threads()
    )

    def translate(sources: list[Ids], targets: list[Ids], final: bool) -> list[list[int]]:
        forced = [codec.start[1:] + target for target in targets]

        def is_whole(step: Any) -> bool:
            return step.step > len(forced[step.batch_id]) and codec.opens[step.token_id]

        results = engine.translate_batch(
            [tokenizer.convert_ids_to_tokens(list(source)) for source in sources],
            target_prefix=[tokenizer.convert_ids_to_tokens(list(target)) for target in forced],
            beam_size=1,
            max_decoding_length=max(map(len, forced))
            + (_SENTENCE_TOKENS if final else _WORD_TOKENS),
            callback=None if final else is_whole,
        )
        return [
            tokenizer.convert_tokens_to_ids(result.hypotheses[0][len(target) :])
            for result, target in zip(results, forced, strict=True)
        ]

    return translate
