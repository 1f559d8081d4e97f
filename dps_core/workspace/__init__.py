"""Cohorts, models, jobs and accounts on disk."""
