"""What happens to a fire, from its due time to its ending."""
