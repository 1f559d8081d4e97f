"""What is shown and exported of planned trials."""
