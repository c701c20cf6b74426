# He et al.'s experiment at its own sizes: 12 million pairs, with news as monolingual text.
# It needs a GPU and has not been run, so its settings are not tuned.
pair: en-fr
corpus: wmt14
parallel_pairs: 12000000
prepare: {tokenizer: moses, vocabulary: 30000, max_length: 50}
nmt:
  dim: 1000
  embedding_dim: 620
  decoder_layers: 1
  bidirectional: true
  prefix_share: 0
  dropout: 0.1
  epochs: 5
  batch_tokens: 2400
  learning_rate: 0.0005
  checkpoint_steps: 10000
lm: {dim: 1024, epochs: 2, learning_rate: 0.001, checkpoint_steps: 10000}
systems:
  pseudo: {epochs: 2, learning_rate: 0.0002, prefix_share: 0, checkpoint_steps: 10000}
  dual: {preset: paper, steps: 4000000, validate_every: 100000, env_runners: 8, learner_gpus: 1}
evaluate: {policies: []}
