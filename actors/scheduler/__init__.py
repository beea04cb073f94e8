"""The actors of the scheduler role, one in each module."""
