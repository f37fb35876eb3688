"""Self-contained pages and their figures, which reports and lessons share."""
