# As dual-multi30k-small, with half of the pairs parallel.
base: dual-multi30k-small
parallel_pairs: 14500
prepare: {vocabulary: 4000}
nmt: {dim: 256, epochs: 15, validate_epochs: 3, batch_tokens: 1500, learning_rate: 0.003, dropout: 0.25}
systems:
  dual: {bilingual_floor: 0.5}
