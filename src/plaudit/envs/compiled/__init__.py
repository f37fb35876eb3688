"""Environments that run inside a compiled program: twins of classic control, and Brax's."""
