"""What a model says about one patient, or a file of them: numbers first, then words."""
