"""Actor-critic reinforcement learning."""
