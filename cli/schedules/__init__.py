"""Schedules as code: reading, writing and applying schedules files, and running their commands."""
