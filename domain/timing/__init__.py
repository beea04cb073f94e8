"""When things happen: instants, durations, zones, cron and intervals."""
