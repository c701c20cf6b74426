"""Our recognisers' networks against transformers' own, with small random weights."""

import torch
import transformers

from simultrans.checks.device import TOLERANCE
from simultrans.models.parakeet import ParakeetNetwork, Window
from simultrans.models.whisper import WhisperNetwork

_DIM = 128


def _precision(device: torch.device) -> str:
    return "float32" if device.type == "cpu" else "float16"


@torch.inference_mode()
def whisper_agrees(device: torch.device) -> bool:
    """Whether our Whisper, in the precision that it has there, gives transformers' own scores."""
    torch.manual_seed(0)
    sizes = {"d_model": _DIM, "encoder_ffn_dim": _DIM, "decoder_ffn_dim": _DIM, "init_std": 0.1}
    sizes |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    config = transformers.WhisperConfig(max_source_positions=40, **sizes)
    model = transformers.WhisperForConditionalGeneration(config).eval()
    mel = torch.randn(80, 80)
    tokens = [5, 6, 7, 8, 9]
    wanted = model(mel[None], decoder_input_ids=torch.tensor([tokens])).logits[0, 2:]
    precision = _precision(device)
    network = WhisperNetwork(model.to(device, getattr(torch, precision)), None, False)
    memory = network.encode(mel, network.encode(mel), 25).memory  # It reuses its first frames.
    past = network.decode(memory, tokens[:2], ())[2]
    found = network.logits(network.decode(memory, tokens[2:], past)[0]).cpu()
    return float((found - wanted).abs().mean()) <= TOLERANCE[precision]


@torch.inference_mode()
def parakeet_agrees(device: torch.device) -> bool:
    torch.manual_seed(0)
    encoder = {"hidden_size": _DIM, "intermediate_size": _DIM, "num_hidden_layers": 2}
    encoder |= {"num_attention_heads": 2, "num_mel_bins": 32, "subsampling_conv_channels": 8}
    encoder |= {"attention_bias": False, "convolution_bias": False}
    sizes = {"vocab_size": 33, "blank_token_id": 32, "decoder_hidden_size": 32}
    model = transformers.ParakeetForTDT(
        transformers.ParakeetTDTConfig(encoder_config=encoder, **sizes)
    )
    weights = model.eval().state_dict()
    for name, weight in weights.items():
        if weight.is_floating_point():
            weight.uniform_(0.5, 1.5) if "running_var" in name else weight.add_(
                0.1 * torch.randn_like(weight)
            )
    features = torch.randn(91, 32)
    tokens = [32, 5, 6]
    wanted = model(features[None], decoder_input_ids=torch.tensor([tokens])).logits[0, :, -1]
    precision = _precision(device)
    dtype = getattr(torch, precision)
    network = ParakeetNetwork(model.config, lambda name: weights[name].to(device, dtype), False)
    prediction = network.predict(6, network.predict(5, network.start))
    # Going on from frames that were encoded with the same future must change nothing, and nor
    # must another speaker in the batch.
    (pasts,) = network.encode([Window(features)])
    _, encoded = network.encode([Window(torch.randn(40, 32)), Window(features, pasts, (3, 6))])
    found = torch.stack([network.scores(frame, prediction) for frame in network.frames(encoded)])
    return float((found - wanted).abs().mean()) <= TOLERANCE[precision]
