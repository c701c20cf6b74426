# The thesis's pacing, state, reward and DQN, on a schedule that a CPU can afford.
# Give pair=, corpus= and a translator as model=.
policy:
  preset: thesis
  steps: 40000
  epsilon_steps: 20000
  replay_size: 60000
  validate_every: 8000
  validation_sentences: 150
  envs_per_runner: 256
  env_runners: 0
policies:
  dqn-0.005: {wait_penalty: 0.005}
  dqn-0.02: {wait_penalty: 0.02}
evaluate:
  lowercase: true
  pacing: thesis
  baselines: [batch, monotone, "random:0.1", "random:0.25", "random:0.4", "random:0.6", "random:0.8"]
