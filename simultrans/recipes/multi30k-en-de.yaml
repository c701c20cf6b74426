# Image captions, English to German: a translator, then both learners at low, middle and high
# latency, with three seeds of DQN at the middle.
pair: en-de
corpus: multi30k
prepare: {vocabulary: 5000, lowercase: [en]}
policies:
  dqn-low: {wait_penalty: 0.1, laal_floor: 1}
  dqn-mid: {wait_penalty: 0.05}
  dqn-mid-seed1: {wait_penalty: 0.05, seed: 1}
  dqn-mid-seed2: {wait_penalty: 0.05, seed: 2}
  dqn-high: {wait_penalty: 0.02}
  pg-low: {wait_penalty: 0.08, laal_floor: 1, discount: 0.9}
  pg-mid: {wait_penalty: 0.05}
  pg-high: {wait_penalty: 0.02}
evaluate:
  lowercase: true
  # Confidence is swept over its lag bounds too, and its curve takes the best of them.
  baselines: [
    batch, oracle, "wait-k:1", "wait-k:2", "wait-k:3", "wait-k:4", "wait-k:5",
    "random:0.4", "random:0.5", "random:0.55", "random:0.6", "random:0.7",
    "confidence:0.3:1:3", "confidence:0.5:1:3", "confidence:0.4:1:4", "confidence:0.6:1:4",
    "confidence:0.4:2:4", "confidence:0.6:2:4", "confidence:0.6:2:6", "local-agreement:2",
    "alignatt:1", "alignatt:2", "alignatt:3", "hold:1", "hold:2", "hold:3",
  ]
