# Adapts two pretrained models to news, from monolingual text alone. The paths are under --data-dir.
pair: en-de
models: [google-t5/t5-small, google/flan-t5-small]
prompts: [null, "Translate German to English: {text}"]
monolingual: [monolingual/news.en.gz, monolingual/news.de.gz]
valid: [ntrex/news.en, ntrex/news.de]
prepare: {vocabulary: 4000}
lm: {dim: 160, epochs: 3}
systems:
  pseudo: {round_sentences: 3000}
  dual: {teacher: en-de, forward_rate: 0, steps: 3000, batch_size: 24, env_runners: 0}
evaluate: {lowercase: false, policies: []}
