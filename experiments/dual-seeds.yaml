# Joint training and the distilled judge, over three seeds from the same warm starts. Both run in
# one process, so their seconds compare.
base: dual-multi30k-small
systems:
  continued: null
  pseudo: null
  dual: null
  dual-refined: null
  joint-1: {seed: 1}
  joint-2: {seed: 2}
  dual-distilled-1: {preset: distil, seed: 1}
  dual-distilled-2: {preset: distil, seed: 2}
evaluate: {policies: []}
