"""T5's and Marian's weights, put into our Transformer.

transformers' own forward passes want every row of a batch at the same position. Streams are all at
different ones, so the weights run in layers that take explicit state.
"""

from typing import Any

import torch
from torch import Tensor

from simultrans.models.sublayers import ACTIVATIONS, TransformerShape
from simultrans.models.transformer import Transformer

# Our module's name, and the one or two modules of theirs whose weights it holds.
Names = dict[str, tuple[str, ...]]


def _attention(ours: str, theirs: str, norm: str, projections: tuple[str, ...]) -> Names:
    query, key, value, out = (f"{theirs}.{name}" for name in projections)
    return {
        f"{ours}.query": (query,),
        f"{ours}.key_value": (key, value),
        f"{ours}.out": (out,),
        f"{ours}.norm": (norm,),
    }


def _t5(config: Any, weights: dict[str, Tensor]) -> tuple[TransformerShape, Names]:
    scaled = getattr(config, "scale_decoder_outputs", config.tie_word_embeddings)
    shape = TransformerShape(
        source_vocabulary=config.vocab_size,
        target_vocabulary=config.vocab_size,
        dim=config.d_model,
        heads=config.num_heads,
        head_dim=config.d_kv,
        feed_forward=config.d_ff,
        encoder_layers=config.num_layers,
        decoder_layers=config.num_decoder_layers,
        causal=False,
        activation=config.dense_act_fn,
        gated=config.is_gated_act,
        bias=False,
        norm="rms",
        norm_epsilon=config.layer_norm_epsilon,
        relative_buckets=config.relative_attention_num_buckets,
        relative_reach=config.relative_attention_max_distance,
        scale_embeddings=False,
        scale_attention=False,
        output_scale=config.d_model**-0.5 if scaled else 1.0,
        tied_head=False,
    )
    names: Names = {"source_embedding": ("shared",), "target_embedding": ("shared",)}
    dense = {"up": "wi_0", "gate": "wi_1"} if shape.gated else {"up": "wi"}
    for side, layers in (("encoder", shape.encoder_layers), ("decoder", shape.decoder_layers)):
        names[f"{side}.norm"] = (f"{side}.final_layer_norm",)
        names[f"{side}.relative"] = (
            f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias",
        )
        kinds = [("attention", "SelfAttention"), ("cross", "EncDecAttention")]
        kinds = kinds if side == "decoder" else kinds[:1]
        for i in range(layers):
            for n, (ours, theirs) in enumerate(kinds):
                at = f"{side}.block.{i}.layer.{n}"
                names |= _attention(
                    f"{side}.{ours}.{i}", f"{at}.{theirs}", f"{at}.layer_norm", tuple("qkvo")
                )
            at = f"{side}.block.{i}.layer.{len(kinds)}"
            names[f"{side}.feed_forward.{i}.norm"] = (f"{at}.layer_norm",)
            for ours, theirs in (dense | {"down": "wo"}).items():
                names[f"{side}.feed_forward.{i}.{ours}"] = (f"{at}.DenseReluDense.{theirs}",)
    return shape, names


def _marian(config: Any, weights: dict[str, Tensor]) -> tuple[TransformerShape, Names]:
    shape = TransformerShape(
        source_vocabulary=len(weights["model.encoder.embed_tokens.weight"]),
        target_vocabulary=len(weights["model.decoder.embed_tokens.weight"]),
        dim=config.d_model,
        heads=config.encoder_attention_heads,
        head_dim=config.d_model // config.encoder_attention_heads,
        feed_forward=config.encoder_ffn_dim,
        encoder_layers=config.encoder_layers,
        decoder_layers=config.decoder_layers,
        causal=False,
        activation=config.activation_function,
        norm_first=False,
        scale_embeddings=config.scale_embedding,
        tied_head=False,
    )
    weights["lm_head.bias"] = weights["final_logits_bias"][0]
    names: Names = {
        "source_embedding": ("model.encoder.embed_tokens",),
        "target_embedding": ("model.decoder.embed_tokens",),
    }
    projections = ("q_proj", "k_proj", "v_proj", "out_proj")
    for side, layers in (("encoder", shape.encoder_layers), ("decoder", shape.decoder_layers)):
        kinds = [("attention", "self_attn"), ("cross", "encoder_attn")]
        for i in range(layers):
            at = f"model.{side}.layers.{i}"
            for ours, theirs in kinds if side == "decoder" else kinds[:1]:
                norm = f"{at}.{theirs}_layer_norm"
                names |= _attention(f"{side}.{ours}.{i}", f"{at}.{theirs}", norm, projections)
            for ours, theirs in {"up": "fc1", "down": "fc2", "norm": "final_layer_norm"}.items():
                names[f"{side}.feed_forward.{i}.{ours}"] = (f"{at}.{theirs}",)
    return shape, names


LAYOUTS = {"t5": _t5, "marian": _marian}


def convert(model: Any) -> Transformer | None:
    """None for a model that our layers cannot hold. It then runs through its own."""
    config = model.config
    if config.model_type not in LAYOUTS:
        return None
    weights = dict(model.state_dict())
    shape, names = LAYOUTS[config.model_type](config, weights)
    widths = (shape.heads, shape.feed_forward)
    lopsided = config.model_type == "marian" and widths != (
        config.decoder_attention_heads,
        config.decoder_ffn_dim,
    )
    if lopsided or shape.activation not in ACTIVATIONS:
        return None
    names["head"] = ("lm_head",)
    with torch.device("meta"):
        network = Transformer(shape)
    state = {}
    for key in network.state_dict():
        module, _, kind = key.rpartition(".")
        tensors = [weights[f"{name}.{kind}"] for name in names[module]]
        state[key] = torch.cat(tensors) if len(tensors) > 1 else tensors[0]
    network.load_state_dict(state, assign=True)
    return network
