# Image captions, English and French. A tenth of the pairs stay parallel; each of the others gives
# one side as monolingual text.
pair: en-fr
corpus: multi30k
parallel_pairs: 2900
prepare: {vocabulary: 2000}
nmt: {dim: 160, epochs: 30, validate_epochs: 5, batch_tokens: 800, learning_rate: 0.005, dropout: 0.3}
lm: {dim: 160}
systems:
  continued: {}
  pseudo: {}
  joint: {}
  dual: {preset: game}
  dual-distilled: {preset: distil}
evaluate: {judged_beam: 12}
