"""One run: resolve its settings, advance it, evaluate, log and save."""
