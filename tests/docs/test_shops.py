"""The shops in examples/: their own tests, and their READMEs on real servers."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.support.processes import CHECKOUT, call, eventually
from tickwheel.cli.embedded import free_port

RUN_PAGE = Path(__file__).with_name("run_page.py")


@pytest.mark.parametrize(
    ("shop", "nightly", "shown"),
    [
        ("django_shop", "report_takings", ["Ran 5 tests", "Subject: Receipt for order 1"]),
        ("fastapi_shop", "add_up", ["5 passed", "Receipt for order 1", '{"orders":']),
    ],
)
def test_its_tests_pass_and_an_order_gets_its_jobs(reader, shop, nightly, shown):
    left_out = shutil.ignore_patterns("*.db", ".*")
    shutil.copytree(
        CHECKOUT / "examples" / shop, reader.folder, ignore=left_out, dirs_exist_ok=True
    )
    (reader.folder / "examples").unlink()
    readme = reader.folder / "README.md"
    readme.write_text(readme.read_text().replace("8000", str(free_port())))
    reader.as_new_tenant()
    url, key = reader.env["TICKWHEEL_URL"], reader.env["TICKWHEEL_API_KEY"]
    expected = {"send_receipt": "SUCCEEDED", "expire_unpaid": "SCHEDULED"}

    def statuses():
        return {job["type"]: job["status"] for job in call(f"{url}/v1/jobs", key)["items"]}

    page = reader.run(sys.executable, RUN_PAGE, readme)

    eventually(lambda: expected.items() <= statuses().items() and nightly in statuses())
    assert call(f"{url}/v1/jobs/shop.{nightly}", key)["schedule"]["cron"] == "0 0 * * *"
    assert [text for text in shown if text not in page.output] == []
    assert "Traceback" not in page.output
