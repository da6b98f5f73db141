"""What each host sends and takes in reply."""
