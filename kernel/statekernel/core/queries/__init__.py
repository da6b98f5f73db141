"""Queries: their signatures, their schemas, and running one on a revision."""
