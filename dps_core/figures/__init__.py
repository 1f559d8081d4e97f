"""Results as plotly figures and reports, in one theme."""
