"""What watches over a worker's processes: the supervisor, its line to each, and their health."""
