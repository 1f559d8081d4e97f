"""The parts of the trial page."""
