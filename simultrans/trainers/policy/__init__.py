"""Learning a policy with RLlib: DQN, policy gradient and PPO."""
