"""The worker of a Django project."""

import logging

from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.db import DEFAULT_DB_ALIAS, connections
from django.utils.module_loading import import_string

from ..client.address import find_address
from ..client.errors import TickwheelError
from ..client.outbox.table import DIALECTS
from ..config.settings import load_settings
from ..domain.problems import Invalid
from ..worker.worker import CONCURRENCY, Hook, Worker
from .clients import client
from .conf import WORKER_SETTINGS, configured
from .connections import around_async, around_plain, closing
from .discovery import import_tasks, set_django_up
from .logs import start_logging

log = logging.getLogger(__name__)


class ProjectWorker(Worker):
    """Takes tasks and hooks at any time, and meets Django only when its tasks are asked for."""

    def __init__(self) -> None:
        super().__init__(client=client)
        self._loader = "tickwheel.django:load_worker"
        self._is_current = False
        self._queues: set[str] = set()
        self.around_run(around_async)
        self.around_run(around_plain)
        setting_changed.connect(self._on_setting_changed)

    def on_startup(self, hook: Hook) -> Hook:
        super().on_startup(closing(hook))
        return hook

    def on_shutdown(self, hook: Hook) -> Hook:
        super().on_shutdown(closing(hook))
        return hook

    def run(self) -> None:
        self._take_process()
        if not self._outbox and "OUTBOX" not in configured() and _has_database():
            log.warning(
                "This worker has no URL and API key, so it relays no job that was made with `tx=`:"
                ' give it those, or set TICKWHEEL["OUTBOX"] = []'
            )
        super().run()

    def _take_process(self) -> None:
        self._prepare()
        start_logging(load_settings(**self._given))
        connections.close_all()  # those that imports have opened, which no run would ever use

    def _prepare(self) -> None:
        """Only once for the same settings, so that it undoes no flag of `tickwheel worker`."""
        if self._is_current:
            return
        try:
            if not apps.ready:
                set_django_up()
            self._configure()
            import_tasks()
            self._offer_queues()
        except ImproperlyConfigured as error:
            raise Invalid(str(error)) from error
        if self.name is None and any(offer.recurrence for offer in self._offers.values()):
            raise Invalid('a task has a schedule, so set TICKWHEEL["NAME"], as to "shop"')
        self._is_current = True

    def _configure(self) -> None:
        conf = configured()
        self.name = conf.get("NAME")
        self.concurrency = conf.get("CONCURRENCY", CONCURRENCY)
        self.keep_log = conf.get("KEEP_LOG", False)
        relays = _has_database() and _has_address()
        self._outbox = list(conf.get("OUTBOX", [DEFAULT_DB_ALIAS] if relays else []))
        self._given = {key.lower(): conf.get(key) for key in WORKER_SETTINGS}

    def _offer_queues(self) -> None:
        for alias, params in getattr(settings, "TASKS", {}).items():
            # Not `issubclass`: importing our backend needs a Tasks API, which a project may lack.
            kind = import_string(params["BACKEND"])
            if hasattr(kind, "tickwheel_tasks"):
                for name, function in kind(alias, params).tickwheel_tasks().items():
                    if name not in self._queues:
                        self.task(name)(function)
                        self._queues.add(name)

    def _on_setting_changed(self, setting: str, **_: object) -> None:
        if setting in ("TICKWHEEL", "TASKS", "INSTALLED_APPS"):
            self._is_current = False


def _has_database() -> bool:
    """One that can have an outbox."""
    return connections[DEFAULT_DB_ALIAS].vendor in DIALECTS


def _has_address() -> bool:
    try:
        find_address(*client._given)
    except TickwheelError:
        return False
    return True


worker = ProjectWorker()


def load_worker() -> Worker:
    """The worker, for a process that runs its tasks: with Django set up, and its logging too."""
    worker._take_process()
    return worker
