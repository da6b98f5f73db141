"""Looking after whole stores: doctor, backup, restore, repair and purge."""
