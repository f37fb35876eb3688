"""Turns run folders into results.csv and report.html. Nothing here imports JAX."""

from plaudit.studies.reports.api import Report, report

__all__ = ["Report", "report"]
