"""Makes the outbox's table."""

from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    operations = (
        migrations.CreateModel(
            name="OutboxRow",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField()),
                ("due_at", models.DateTimeField(null=True)),
                ("refusals", models.IntegerField()),
                ("error", models.TextField(null=True)),
                ("task", models.TextField()),
                ("name", models.CharField(max_length=255, null=True)),
                ("idempotency_key", models.TextField()),
                ("traceparent", models.TextField(null=True)),
                ("timed", models.BooleanField()),
                ("size", models.IntegerField()),
                ("request", models.TextField()),
            ],
            options={
                "db_table": "tickwheel_outbox",
                "indexes": [
                    models.Index(fields=["due_at", "id"], name="tickwheel_outbox_due"),
                    models.Index(fields=["name"], name="tickwheel_outbox_name"),
                ],
            },
        ),
    )
