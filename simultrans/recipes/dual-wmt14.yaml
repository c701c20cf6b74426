# He et al.'s experiment at its own sizes: 12 million pairs, with news as monolingual text.
# It needs four GPUs: the driver's, the learner's, and two for the runners.
# It has not been run, so its settings are not tuned.
pair: en-fr
needs_gpu: true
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
  dual: {preset: paper, steps: 4000000, validate_every: 100000, env_runners: 8, runner_gpus: 0.25, learner_gpus: 1}
evaluate: {policies: []}
published:
  source: He et al. (2016), as Girrbach's slides (2020) give their BLEU.
  differences: >-
    Ours is sacreBLEU on raw, lower-cased text, decoded greedily. α, the learning rates and the soft
    landing are ours, as the slides give none. Compare the gains over nmt.
  figures:
    nmt: {en-fr: 29.92, fr-en: 27.49}
    pseudo: {en-fr: 30.40, fr-en: 27.66}
    dual: {en-fr: 32.06, fr-en: 29.78}
