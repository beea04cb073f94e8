"""A private NATS server with JetStream, which keeps its streams in `<directory>/jetstream`."""

from pathlib import Path

from ...config.dev_connection import write_private
from .binaries import find_nats
from .ports import LOOPBACK
from .server import USER, Server

_CONFIG = """\
# Written anew at every start.
listen: "{host}:{port}"
authorization {{ user: "{user}", password: "{password}" }}
jetstream {{ store_dir: "." }}
ports_file_dir: "."
"""


class NatsServer(Server):
    """`config` is added to the server's configuration file; its keys replace those set here."""

    name = "NATS"
    scheme = "nats"

    def __init__(self, directory: Path | str, *, port: int | None = None, config: str = "") -> None:
        super().__init__(directory, port)
        self.config = config
        self._config_file = self.directory / "nats.conf"

    @property
    def _signature(self) -> str:
        return f"--config={self._config_file}"

    def _start(self) -> None:
        program = find_nats()
        ours = _CONFIG.format(host=LOOPBACK, port=self.port, user=USER, password=self.password)
        write_private(self._config_file, f"{ours}{self.config}\n")
        for stale in self.directory.glob("*.ports"):
            stale.unlink()
        self._launch([str(program)], cwd=self.directory)

    def _is_ready(self) -> bool:
        # The server writes this file once JetStream has recovered and its ports are open.
        return any(self.directory.glob("*.ports"))
