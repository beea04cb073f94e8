"""`tickwheel serve`: one node on existing servers."""

import click

from ...config.logs import configure_logging
from ...config.settings import ROLES, load_settings


@click.command()
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), help="The HTTP port.  [default: 8080]")
@click.option("--roles", help=f"What this node does.  [default: {','.join(ROLES)}]")
def serve(host: str | None, port: int | None, roles: str | None) -> None:
    """Run a node on TICKWHEEL_DATABASE_URL and TICKWHEEL_NATS_URL."""
    # Imported here because it is slow to load, and other commands do not need it.
    from ..node_process import run_node

    settings = load_settings(host=host, port=port, roles=roles)
    configure_logging(settings)
    run_node(settings)
