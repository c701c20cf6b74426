# dual-judge.yaml over three seeds, from the same warm starts.
base: dual-judge.yaml
systems:
  joint-1: {seed: 1}
  joint-2: {seed: 2}
  joint-long-1: {rounds: 4, seed: 1}
  joint-long-2: {rounds: 4, seed: 2}
  dual-distilled-1: {preset: distil, start: joint-1, seed: 1}
  dual-distilled-2: {preset: distil, start: joint-2, seed: 2}
