# Image captions, English to German: a translator, and both learners at three latencies.
pair: en-de
corpus: multi30k
prepare: {vocabulary: 5000, lowercase: [en]}
policies:
  dqn-low: {wait_penalty: 0.08}
evaluate:
  lowercase: true
