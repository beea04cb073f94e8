"""`manage.py tickwheel_apply`."""

from ....cli.commands.apply import apply
from ..handover import Handover


class Command(Handover):
    help = "Creates and updates the jobs of the project's tasks that have a schedule."
    command = apply
