"""What a bucket owner knows: which fires fall due when, and how many it may claim."""
