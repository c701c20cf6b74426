# The thesis's pacing, state, reward and DQN, on a schedule that a CPU can afford.
# Give pair=, corpus= and a translator as model=.
policy:
  preset: thesis
  steps: 50000
  epsilon_steps: 25000
  replay_size: 60000
  validate_every: 10000
  validation_sentences: 200
  envs_per_runner: 256
  env_runners: 0
policies:
  dqn-0.005: {wait_penalty: 0.005}
  dqn-0.02: {wait_penalty: 0.02}
evaluate:
  lowercase: true
  pacing: thesis
  baselines: [batch, monotone, "random:0.1", "random:0.2", "random:0.35", "random:0.5", "random:0.65", "random:0.8"]
