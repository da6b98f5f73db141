"""Read models and path indexes: files made from the journal, and the calls that use them."""
