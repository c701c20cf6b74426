# Image captions, English to French.
pair: en-fr
corpus: multi30k
prepare: {vocabulary: 5000, lowercase: [en]}
nmt: {epochs: 8}
policies:
  dqn-mid: {wait_penalty: 0.06}
evaluate:
  lowercase: true
  baselines: [
    batch, "wait-k:1", "wait-k:2", "wait-k:3", "wait-k:4",
    "random:0.4", "random:0.5", "random:0.55", "random:0.6",
    "confidence:0.4:1:3", "confidence:0.6:1:4", "confidence:0.5:2:4",
    "alignatt:1", "alignatt:2", "alignatt:3", "hold:1", "hold:2", "hold:3",
  ]
