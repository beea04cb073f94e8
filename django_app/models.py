"""The outbox's table, for Django. `client/outbox/schema.py` has the same layout."""

from django.db import models


class OutboxRow(models.Model):
    """A request to Tickwheel that has been committed, and has not yet been accepted."""

    id = models.BigAutoField(primary_key=True)
    created_at = models.DateTimeField()
    due_at = models.DateTimeField(null=True)
    refusals = models.IntegerField()
    error = models.TextField(null=True)
    task = models.TextField()
    name = models.CharField(max_length=255, null=True)  # MySQL cannot index a TextField
    idempotency_key = models.TextField()
    traceparent = models.TextField(null=True)
    timed = models.BooleanField()
    size = models.IntegerField()
    request = models.TextField()

    class Meta:
        db_table = "tickwheel_outbox"
        indexes = (
            models.Index(fields=["due_at", "id"], name="tickwheel_outbox_due"),
            models.Index(fields=["name"], name="tickwheel_outbox_name"),
        )
