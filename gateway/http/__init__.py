"""The API over HTTP, and its OpenAPI document."""
