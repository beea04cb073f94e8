"""Settings, logging and telemetry set-up."""
