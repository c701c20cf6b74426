# As dual-wmt14, with a tenth of the pairs.
base: dual-wmt14
parallel_pairs: 1200000
nmt: {epochs: 15}
published:
  figures:
    nmt: {en-fr: 25.32, fr-en: 22.27}
    pseudo: {en-fr: 25.63, fr-en: 23.24}
    dual: {en-fr: 28.73, fr-en: 27.50}
