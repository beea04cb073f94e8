"""The dashboard at `/ui`: pages rendered on the server, over the job service."""
