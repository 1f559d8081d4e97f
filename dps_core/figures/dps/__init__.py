"""Figures, tables and words about a Disease Progression Score."""
