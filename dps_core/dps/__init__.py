"""The Disease Progression Score (Jedynak et al., NeuroImage 2012)."""
