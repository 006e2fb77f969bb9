"""The passes of `patch`: what is run, what is learned first, and the rows that result."""
