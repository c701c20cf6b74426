# As dual-multi30k-small, with half of the pairs parallel. Better warm starts need gentler updates.
# Every system passes twice over the monolingual text.
base: dual-multi30k-small
parallel_pairs: 14500
prepare: {vocabulary: 3000}
nmt: {dim: 192, epochs: 12, validate_epochs: 3, batch_tokens: 1500, learning_rate: 0.004, dropout: 0.2}
systems:
  continued: {epochs: 2}
  pseudo: {epochs: 2, learning_rate: 0.0015}
  joint: {epochs: 1, learning_rate: 0.0015}
  dual-distilled: null
  dual:
    steps: 29000
    validate_every: 5800
    bilingual_floor: 0.5
    forward_rate: 0.00025
    backward_rate: 0.0015
