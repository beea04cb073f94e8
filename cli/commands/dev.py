"""`tickwheel dev`: one node and its private Postgres and NATS servers, all on loopback."""

import dataclasses
import errno
import json
import os
import shlex
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import click

from ...config.dev_connection import (
    CONNECTION_FILE,
    DevConnection,
    default_data_directory,
    hold_data_directory,
    write_connection,
    write_private,
)
from ...config.settings import ROLES, Settings, load_settings
from ..embedded import NatsServer, PostgresServer
from ..embedded.binaries import find_nats, find_postgres
from ..embedded.ports import LOOPBACK, check_port, remembered_port
from ..platforms import require_unix

TENANT = "dev"

# Loopback and private networks. Not link-local ones or IPv6's unique local ones, where clouds
# serve a machine's credentials.
LOCAL_NETWORKS = "127.0.0.0/8,::1/128,10.0.0.0/8,172.16.0.0/12,192.168.0.0/16"

_BANNER = """
Tickwheel is ready. Ctrl-C stops it; jobs and history are kept.

  Address    {url}
  Dashboard  {url}/ui/sign-in#{link}
             (signs you in, once)
  API key    {key}
  Data       {directory}
             ({file} there also has the webhook secret and the servers' addresses)

Schedule a webhook (this one calls Tickwheel's own health check), then read its history:

  curl {url}/v1/jobs -H 'Authorization: Bearer {key}' -H 'Content-Type: application/json' -d {job}
  curl {url}/v1/runs -H 'Authorization: Bearer {key}'
"""


@click.command()
@click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the data lives.  [default: TICKWHEEL_DATA_DIR, or ~/.local/state/tickwheel/dev]",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="The HTTP port; 0 picks a free one.  [default: 8080]",
)
def dev(data_dir: Path | None, port: int | None) -> None:
    """Run a whole installation on this machine, with its own Postgres and NATS."""
    require_unix("`tickwheel dev`")
    directory = (data_dir or default_data_directory()).expanduser().resolve()
    settings = _settings(port)
    _interrupt_on_signals()
    with suppress(KeyboardInterrupt), ExitStack() as held:
        try:
            held.enter_context(hold_data_directory(directory))
            port = _usable_port(settings.port, directory)
            database_url, nats_url = held.enter_context(_servers(directory))
        except OSError as error:
            raise click.ClickException(
                f"cannot keep data in {directory}: {error}. Fix that, or give another --data-dir."
            ) from error
        _serve(
            dataclasses.replace(settings, port=port, database_url=database_url, nats_url=nats_url),
            directory,
        )


def _settings(port: int | None) -> Settings:
    settings = load_settings(host=LOOPBACK, port=port, roles=ROLES)
    if not settings.allow_targets:
        settings = load_settings(
            host=LOOPBACK, port=port, roles=ROLES, allow_targets=LOCAL_NETWORKS
        )
    # Whatever the environment says about NATS is about some other server.
    return dataclasses.replace(
        settings,
        nats_credentials=None,
        nats_tls_ca=None,
        nats_tls_cert=None,
        nats_tls_key=None,
        nats_replicas=None,
    )


def _interrupt_on_signals() -> None:
    """Make SIGTERM and a closed terminal act as Ctrl-C does, so that the servers are stopped."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: os.kill(os.getpid(), signal.SIGTERM))


def _usable_port(port: int, directory: Path) -> int:
    if port == 0:
        return remembered_port(directory / "port")
    try:
        check_port(port)
    except OSError as error:
        reason = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({error})"
        raise click.ClickException(
            f"port {port} {reason}: give another with --port, or --port 0 for any free one."
        ) from error
    return port


@contextmanager
def _servers(directory: Path) -> Iterator[tuple[str, str]]:
    postgres, nats = PostgresServer(directory / "postgres"), NatsServer(directory / "nats")
    postgres.stop_orphan()
    nats.stop_orphan()
    # Report a missing program before the other server has been set up in vain.
    find_postgres(postgres.data)
    find_nats()
    with postgres, nats:
        try:
            yield postgres.url, nats.url
        finally:
            # A second Ctrl-C must not leave a server behind.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_IGN)


def _serve(settings: Settings, directory: Path) -> None:
    # Imported here because they are slow to load, and other commands do not need them.
    from ...actors.node import Node
    from ...config.logs import configure_logging
    from ...store.access.sign_ins import add_sign_in
    from ...store.access.tenants import authenticate, create_key, ensure_tenant, key_id_of
    from ..node_process import run_node

    # Postgres holds only a hash of the key, so it takes a file to show the same one next time.
    key_file = directory / "api-key"
    kept_key = key_file.read_text(errors="replace").strip() if key_file.exists() else ""

    async def announce(node: Node) -> None:
        tenant = await ensure_tenant(node.db, TENANT)
        key = kept_key
        if not key or await authenticate(node.db, [key]) == [None]:
            key = await create_key(node.db, TENANT)
            write_private(key_file, key + "\n")
        connection = DevConnection(
            url=node.url,
            api_key=key,
            webhook_secret=tenant.webhook_secret,
            database_url=str(settings.database_url),
            nats_url=str(settings.nats_url),
        )
        write_connection(directory, connection)
        link = await add_sign_in(node.db, key_id_of(key), link=True)
        click.echo(_banner(connection, directory, link))

    configure_logging(settings)
    run_node(settings, announce)


def _banner(connection: DevConnection, directory: Path, link: str) -> str:
    job = {"target": f"{connection.url}/healthz", "method": "GET", "schedule": {"delay": "2s"}}
    return _BANNER.format(
        url=connection.url,
        link=link,
        key=connection.api_key,
        directory=click.format_filename(directory),
        file=CONNECTION_FILE,
        job=shlex.quote(json.dumps(job)),
    )
