import tomllib

import pytest

from tests.release.copies import Copy, install
from tests.release.releases import Release
from tests.support.processes import CHECKOUT


async def test_a_program_runs_under_the_released_version(released, release):
    (printed,) = await released.commands("--version", env={})
    assert printed.endswith(release.version)


async def test_a_program_runs_under_the_version_of_this_checkout(today):
    (printed,) = await today.commands("--version", env={})
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    assert printed.endswith(project["version"])


async def test_a_program_that_would_get_another_copy_does_not_run(tmp_path):
    with pytest.raises(AssertionError, match="imported the wrong Tickwheel"):
        await Copy(tmp_path, tmp_path).commands("--version", env={})


def test_a_clone_without_the_history_is_told_to_fetch_it(tmp_path):
    with pytest.raises(pytest.fail.Exception, match="Fetch the history"):
        install(Release("9.9.9", "f" * 40), tmp_path)
