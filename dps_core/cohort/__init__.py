"""From a study's file to a Cohort: reading, column roles, presets and quality checks."""
