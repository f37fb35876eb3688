"""Carries out many runs at once, in processes on this machine or on a cluster."""
