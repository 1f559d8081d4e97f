"""Validation, prognosis and trial planning, for either model."""
