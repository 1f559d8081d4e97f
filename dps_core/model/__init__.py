"""What the two progression models share: their interface, file records and optimiser."""
