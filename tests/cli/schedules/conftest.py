import asyncio

import pytest
from click.testing import CliRunner

from tickwheel.cli.main import main


@pytest.fixture
def run(tw, tmp_path, monkeypatch):
    """Runs `tickwheel` against `tw`, in a scratch folder."""
    monkeypatch.chdir(tmp_path)

    async def run(*arguments, status=0, key=None, **variables):
        variables |= {"TICKWHEEL_URL": tw.url, "TICKWHEEL_API_KEY": key or tw.key}
        result = await asyncio.to_thread(
            CliRunner().invoke, main, arguments, env=variables, catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result

    return run
