from django.db import models

from tickwheel.django import worker


class Order(models.Model):
    pass


@worker.task
def beside_a_model():
    pass
