"""Backing up, checking and salvaging a whole database file."""
