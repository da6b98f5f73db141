"""Ready-made states, written on the public API alone. Import the one that you need."""
