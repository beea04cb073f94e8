"""Turns a crontab into a schedules file."""
