"""The public functions behind the commands: above sampling and statistics, below the command line."""
