"""What tells the story of a job, of one fire, and of runs across jobs. Only the dashboard asks."""
