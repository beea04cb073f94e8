"""How Django knows the app."""

from django.apps import AppConfig
from django.core import checks

from ..client import diversion
from .clients import refuse_in_tests
from .conf import check_settings


class TickwheelConfig(AppConfig):
    name = "tickwheel.django"
    label = "tickwheel"
    verbose_name = "Tickwheel"

    def ready(self) -> None:
        checks.register(check_settings, "tickwheel")
        diversion.guard = refuse_in_tests
