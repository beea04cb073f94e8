"""What the benchmark runs as processes beside Tickwheel's own."""
