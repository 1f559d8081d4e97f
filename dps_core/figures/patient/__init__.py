"""One patient's results, in words and in figures."""
