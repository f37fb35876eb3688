"""Rollouts, whole episodes and replay: what an algorithm learns from."""
