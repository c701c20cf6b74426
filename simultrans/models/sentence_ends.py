"""The network that tells, from bare words, where a sentence has just ended."""

from torch import Tensor, nn

NO_MARK, CLAUSE_END, SENTENCE_END = range(3)
WIDTH = 128
_EMBEDDING = 48


class SentenceEndNetwork(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(features, _EMBEDDING)
        nn.init.normal_(self.embedding.weight, std=0.2)
        self.lstm = nn.LSTM(_EMBEDDING, WIDTH, batch_first=True)
        self.dropout = nn.Dropout(0.2)
        self.marks = nn.Linear(WIDTH, 3)

    def forward(self, words: Tensor) -> tuple[Tensor, Tensor]:
        """Features [B, T, F] to logits [B, T, 3] for the gap before each word, and the states."""
        states = self.dropout(self.lstm(self.dropout(self.embedding(words).sum(dim=2)))[0])
        return self.marks(states), states
