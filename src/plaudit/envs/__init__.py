"""Every kind of environment, brought to the conventions in `plaudit.core.protocols`."""
