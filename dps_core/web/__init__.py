"""The dashboard's app factory, sign-in, uploads, job manager and shared components."""
