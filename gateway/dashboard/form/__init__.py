"""The form for a job: its controls, and the ways between their texts and a job."""
