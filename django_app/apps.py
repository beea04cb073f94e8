"""How Django knows the app."""

from django.apps import AppConfig


class TickwheelConfig(AppConfig):
    name = "tickwheel.django"
    label = "tickwheel"
    verbose_name = "Tickwheel"
