# Short everyday sentences, Japanese to English. The verb comes last, so paths wait longer.
pair: ja-en
corpus: tanaka
prepare: {vocabulary: 4000}
nmt: {max_wait: 10, epochs: 9}
# From a β of about 0.05 it pays to guess the whole sentence from its first words.
policies:
  dqn-low: {wait_penalty: 0.025}
  dqn-mid: {wait_penalty: 0.015}
evaluate:
  lowercase: true
  baselines: [
    batch, "wait-k:1", "wait-k:2", "wait-k:3", "wait-k:4", "wait-k:5", "wait-k:7", "wait-k:9",
    "random:0.5", "random:0.6", "random:0.65", "random:0.7", "random:0.8", "random:0.9",
    "confidence:0.4:1:6", "confidence:0.4:1:10", "confidence:0.6:1:6", "confidence:0.6:1:10",
    "alignatt:1", "alignatt:2", "alignatt:3", "hold:1", "hold:2", "hold:3",
  ]
