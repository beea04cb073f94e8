from django.db import models


class Order(models.Model):
    email = models.EmailField()
    cents = models.PositiveIntegerField()
    status = models.CharField(max_length=10, default="open")  # then `paid` or `expired`
    paid_at = models.DateTimeField(null=True)
