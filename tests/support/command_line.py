"""Runs `tickwheel` within the test's process."""

import asyncio

from click.testing import CliRunner

from tickwheel.cli.main import main


async def tickwheel(url, key, *arguments, status=0, stdin=None):
    result = await asyncio.to_thread(
        CliRunner().invoke,
        main,
        arguments,
        input=stdin,
        env={"TICKWHEEL_URL": url, "TICKWHEEL_API_KEY": key},
        catch_exceptions=False,
    )
    assert result.exit_code == status, result.output
    return result
