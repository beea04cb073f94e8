"""`tickwheel serve`: nodes on existing servers."""

import asyncio
import logging
import re
import sys
from importlib.metadata import version

import click

from ...config.logs import configure_logging
from ...config.settings import ROLES, load_settings
from ...domain.problems import Invalid
from ..platforms import require_unix

log = logging.getLogger(__name__)

# With an earlier one, a webhook's receiver can exhaust a node's memory (CVE-2026-22815) or crash
# it (PYSEC-2026-3545). The package allows those, since clients call only their own node.
SAFE_AIOHTTP = (3, 14, 3)


@click.command()
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), help="The HTTP port.  [default: 8080]")
@click.option("--roles", help=f"What this node does.  [default: {','.join(ROLES)}]")
@click.option("--processes", type=int, help="Nodes that share the port, a core each.  [default: 1]")
def serve(host: str | None, port: int | None, roles: str | None, processes: int | None) -> None:
    """Run a node on TICKWHEEL_DATABASE_URL and TICKWHEEL_NATS_URL."""
    require_unix("`tickwheel serve`")
    flags = {"host": host, "port": port, "roles": roles, "processes": processes}
    try:
        settings = load_settings(None, **flags)
    except Invalid as problem:
        if flags.get(problem.field or "") is None:
            raise
        raise click.UsageError(f"--{problem.detail}") from None
    configure_logging(settings)
    # Imported here because they are slow to load, and other commands do not need them.
    if settings.processes > 1:
        from ..node_group import NodeGroup

        sys.exit(asyncio.run(NodeGroup(settings).run()))
    from ..node_process import run_node

    run_node(settings, warn_of_old_aiohttp if "webhooks" in settings.roles else None)


async def warn_of_old_aiohttp(_: object) -> None:
    installed = version("aiohttp")
    if tuple(map(int, re.findall(r"\d+", installed))) < SAFE_AIOHTTP:
        log.warning(
            "With aiohttp %s, a webhook's receiver can crash this node or exhaust its memory: "
            "install aiohttp %d.%d.%d or later",
            installed,
            *SAFE_AIOHTTP,
        )
