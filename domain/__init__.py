"""Models, wire messages, schedules and policies: pure rules with no I/O and no clock."""
