"""Planning a two-arm trial by simulation from a fitted model of either kind."""
