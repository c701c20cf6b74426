# One change at a time from a DQN and a PG policy at the middle latency, on half the usual steps.
# Give the translator of multi30k-en-de as model=.
pair: en-de
corpus: multi30k
policy: {wait_penalty: 0.05, env_runners: 0, steps: 40000, epsilon_steps: 20000, validate_every: 13000}
policies:
  dqn: {}
  dqn-thesis-pacing: {pacing: thesis, latency: LAAL+DAL, features: both}
  dqn-thesis-features: {features: thesis}
  dqn-scalar-features: {features: scalars}
  dqn-phrases: {phrases: true}
  pg: {warm_start: 0}
  pg-warm-start: {warm_start: 10000}
evaluate:
  lowercase: true
  baselines: [batch, "wait-k:1", "wait-k:2", "wait-k:3", "wait-k:4"]
