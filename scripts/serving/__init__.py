"""Checks and measurements of `weft serve`, for scripts/acceptance."""
