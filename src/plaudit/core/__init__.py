"""Records, protocols, descriptions of spaces, settings and errors."""
