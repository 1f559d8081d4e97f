"""The figures and tables of a Disease Onset Time model."""
