"""Dead letters as the dashboard has them: by cause, and replayed or discarded in steps."""
