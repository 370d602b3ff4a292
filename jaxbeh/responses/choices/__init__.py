"""A choice and its time: what a choice adds to `responses.times`."""
