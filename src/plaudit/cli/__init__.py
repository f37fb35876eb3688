"""The command: arguments become calls, and results become text."""
