"""A case takes a `Run` and yields rows. It raises if the work that it timed was not done."""
