# The thesis's experiment at its own sizes (Tables 6.1 to 6.3). It needs a GPU and has not been run.
pair: en-fr
needs_gpu: true
corpus: europarl
prepare: {tokenizer: moses, vocabulary: 30000}
nmt: {preset: thesis}
policy: {preset: thesis, train_sentences: 2000000}
policies:
  dqn: {wait_penalty: 0.005}
  dqn-quick: {wait_penalty: 0.02}
evaluate:
  lowercase: true
  pacing: thesis
  baselines: [batch, monotone, "random:0.1", "random:0.3", "random:0.5", "random:0.7", "random:0.9"]
published:
  source: Satija (2018), chapter 6. It gives numbers only for English to German, and plots for the rest.
  differences: >-
    The thesis scored against tokenised references with UNK in them, and we use sacreBLEU on raw ones,
    so expect our returns to be lower. Compare the order of the policies. It plots two values of β
    and its text names only 0.005, so the 0.02 of dqn-quick is our choice.
