"""Writes new plugins. `template/` is copied into each, and is never imported."""
