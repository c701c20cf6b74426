# Dual inference over joint's models, and the distilled judge beside a joint that is given as long.
# All run in one process, so their seconds compare.
base: dual-multi30k-small
systems:
  continued: null
  pseudo: null
  dual: null
  joint-long: {rounds: 4}
evaluate: {policies: []}
