"""The Disease Onset Time model (Delor et al., CPT:PSP 2013)."""
