# Joint training and dual learning after it, over three seeds from the same warm starts. With no
# env runners, both run in one process, so their seconds compare.
base: dual-multi30k-small
systems:
  continued: null
  pseudo: null
  dual: null
  joint-1: {seed: 1}
  joint-2: {seed: 2}
  dual-refined: {env_runners: 0}
  dual-refined-1: {preset: refine, start: joint-1, seed: 1, env_runners: 0}
  dual-refined-2: {preset: refine, start: joint-2, seed: 2, env_runners: 0}
