"""Limits, holds and alerts."""
