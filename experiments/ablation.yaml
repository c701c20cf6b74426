# One change at a time from dqn-mid and pg-mid of multi30k-en-de. Give its translator as model=.
pair: en-de
corpus: multi30k
policy: {wait_penalty: 0.05, env_runners: 0}
policies:
  dqn-thesis-pacing: {pacing: thesis, latency: LAAL+DAL, features: both}
  dqn-thesis-features: {features: thesis}
  dqn-scalar-features: {features: scalars}
  dqn-phrases: {phrases: true}
  dqn-plain-reward: {reward: bleu}
  pg-cold: {}
  pg-group: {baseline: group, warm_start: 10000}
  ppo: {}
evaluate:
  lowercase: true
  baselines: [batch, "wait-k:1", "wait-k:2", "wait-k:3", "wait-k:4", "wait-k:5"]
