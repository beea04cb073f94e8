"""What keeps the database the same size for years."""
