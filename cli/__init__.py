"""The `tickwheel` command, and what its subcommands share."""
