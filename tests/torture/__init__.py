"""Real processes on one store under random faults, and a check of what they were told."""
