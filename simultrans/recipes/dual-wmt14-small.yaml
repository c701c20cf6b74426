# As dual-wmt14, with a tenth of the pairs.
base: dual-wmt14
parallel_pairs: 1200000
nmt: {epochs: 15}
