"""The model card: what a model is, and how well it did on subjects that it had not seen."""
