"""Which addresses a webhook may call, and how it is signed."""
