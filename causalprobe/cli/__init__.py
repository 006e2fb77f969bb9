"""The command line: it registers the tools' commands, and holds the options that they share."""
