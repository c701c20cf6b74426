# multi30k-en-de with three seeds of every policy. Give its translator as model=.
base: multi30k-en-de
policy: {env_runners: 0}
policies:
  dqn-low-seed1: {wait_penalty: 0.1, laal_floor: 1, seed: 1}
  dqn-low-seed2: {wait_penalty: 0.1, laal_floor: 1, seed: 2}
  dqn-high-seed1: {wait_penalty: 0.02, seed: 1}
  dqn-high-seed2: {wait_penalty: 0.02, seed: 2}
  pg-low-seed1: {wait_penalty: 0.08, laal_floor: 1, discount: 0.9, seed: 1}
  pg-low-seed2: {wait_penalty: 0.08, laal_floor: 1, discount: 0.9, seed: 2}
  pg-mid-seed1: {wait_penalty: 0.05, seed: 1}
  pg-mid-seed2: {wait_penalty: 0.05, seed: 2}
  pg-high-seed1: {wait_penalty: 0.02, seed: 1}
  pg-high-seed2: {wait_penalty: 0.02, seed: 2}
