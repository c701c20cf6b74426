# The thesis's experiment at its own sizes (Tables 6.1 to 6.3). It needs a GPU and has not been run.
pair: en-fr
corpus: europarl
prepare: {tokenizer: moses, vocabulary: 30000}
nmt: {preset: thesis}
policy: {preset: thesis, train_sentences: 2000000}
policies:
  dqn: {wait_penalty: 0.005}
evaluate:
  lowercase: true
  pacing: thesis
  baselines: [batch, monotone, "random:0.1", "random:0.3", "random:0.5", "random:0.7", "random:0.9"]
