"""The executor and its parts. A node runs one for webhooks, and a worker one for its tasks."""
