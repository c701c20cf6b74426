"""The thesis's model: a GRU encoder and decoder with attention.

A decoder layer attends after its GRU, so a whole target is trained in one pass. With one layer the
state does not depend on the source at all; a second layer remembers what has been attended to.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from simultrans.config import Settings
from simultrans.models.base import Decoded, Encoded, Seq2Seq, Tail, Tokens, hide_unread
from simultrans.models.layers import GRU, Dropout, Layers, Linear, outside_autocast


class GRUShape(Settings):
    source_vocabulary: int
    target_vocabulary: int
    dim: int
    embedding_dim: int
    decoder_layers: int = 1
    causal: bool = True
    dropout: float = 0.0


def _continue_from(gru: GRU, x: Tensor, tokens: Tokens, part: int) -> Tensor:
    return gru.continue_from(x, tokens.past[part][:, -1] if tokens.past else None, tokens.sizes)


class DecoderLayer(nn.Module):
    def __init__(self, inputs: int, dim: int) -> None:
        super().__init__()
        self.gru = GRU(inputs, dim, batch_first=True)
        self.to_key = Linear(dim, dim, bias=False)
        self.combine = Linear(2 * dim, dim)
        self.norm = nn.LayerNorm(dim)


class GRUTranslator(Seq2Seq):
    recurrent = True

    def __init__(self, shape: GRUShape) -> None:
        super().__init__()
        self.shape = shape
        self.dim = shape.dim
        self.causal = shape.causal
        self.decoder_state_reads_source = shape.decoder_layers > 1
        dim = shape.dim
        embedding = shape.embedding_dim
        self.source_embedding = nn.Embedding(shape.source_vocabulary, embedding)
        self.target_embedding = nn.Embedding(shape.target_vocabulary, embedding)
        self.encoder = GRU(embedding, dim, batch_first=True, bidirectional=not shape.causal)
        self.decoder: Layers = nn.ModuleList(
            DecoderLayer(dim if i else embedding, dim) for i in range(shape.decoder_layers)
        )
        self.to_memory = Linear(embedding + dim * (1 if shape.causal else 2), dim)
        self.to_embedding = nn.Identity() if dim == embedding else Linear(dim, embedding)
        self.head = Linear(embedding, shape.target_vocabulary)
        self.head.weight = self.target_embedding.weight
        self.dropout = Dropout(shape.dropout)
        for table in (self.source_embedding, self.target_embedding):
            nn.init.normal_(table.weight, std=embedding**-0.5)

    def _embed(self, table: nn.Embedding, tokens: Tokens) -> Tensor:
        return self.dropout(table(tokens.ids) * table.embedding_dim**0.5)

    def encode(self, tokens: Tokens) -> Encoded:
        x = self._embed(self.source_embedding, tokens)
        if self.causal:
            hidden = _continue_from(self.encoder, x, tokens, 0)
        else:
            packed = pack_padded_sequence(x, tokens.sizes.tolist(), True, enforce_sorted=False)
            with outside_autocast(x.device):
                packed = self.encoder(packed.to(self.encoder.dtype))[0]
            hidden = pad_packed_sequence(packed, batch_first=True)[0]
        hidden = tokens.pack(hidden)
        memory = self.dropout(self.to_memory(torch.cat([hidden, tokens.pack(x)], dim=1)))
        keys = (layer.to_key(memory) for layer in self.decoder)
        return Encoded([memory, *keys], [hidden] if self.causal else [])

    def decode(
        self,
        tokens: Tokens,
        memory: Sequence[Tensor],
        visible: Tensor,
        tail: Tail | None = None,
        attends: bool = False,
    ) -> Decoded:
        values, *keys = memory
        unread = hide_unread(visible, values)
        x = self._embed(self.target_embedding, tokens)
        outputs: list[Tensor] = []
        state = []
        attended = []
        for i, layer in enumerate(self.decoder):
            hidden = _continue_from(layer.gru, tokens.pad(outputs[-1]) if i else x, tokens, i)
            scores = hidden @ keys[i].mT
            attended.append(torch.add(unread, scores, alpha=self.dim**-0.5).softmax(-1))
            state.append(tokens.pack(hidden))
            both = torch.cat([state[-1], tokens.pack(attended[-1] @ values)], dim=1)
            output = torch.tanh(layer.combine(both))
            outputs.append(self.dropout(layer.norm(output + 0.5 * outputs[-1] if i else output)))
        attention = tokens.pack(torch.stack(attended, dim=2)) if attends else None
        if tail is None:
            return Decoded(outputs[-1], state, attention)
        wanted = None if attention is None else tail.of_packed(attention)
        return Decoded(tail.of_packed(outputs[-1]), state, wanted)

    def logits(self, output: Tensor) -> Tensor:
        return self.head(self.to_embedding(output))
