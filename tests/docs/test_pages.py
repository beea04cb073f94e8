"""The manual's examples run, and its links lead somewhere."""

import re
import sys
from pathlib import Path

import pytest

from tests.docs.run_page import blocks
from tests.support.processes import CHECKOUT, TICKWHEEL

RUN_PAGE = Path(__file__).with_name("run_page.py")
README = CHECKOUT / "README.md"
PAGES = sorted((CHECKOUT / "docs").glob("*.md"))


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p.read_text())], ids=lambda p: p.stem)
def test_the_examples_of_a_page_run(reader, page):
    # No test calls anything but this machine.
    text = re.sub(r"https?://([\w-]+\.)*example\.(com|org)", "http://127.0.0.1:9", page.read_text())
    hosts = {host for *_, code in blocks(text) for host in re.findall(r"https?://([\w.-]+)", code)}
    assert hosts <= {"127.0.0.1", "localhost"}
    (reader.folder / page.name).write_text(text)
    reader.as_new_tenant()
    worker = reader.start(TICKWHEEL, "worker", "examples.tasks:worker")
    worker.wait_until(lambda: "Ready" in worker.output)

    assert "Traceback" not in reader.run(sys.executable, RUN_PAGE, page.name).output


@pytest.mark.parametrize("page", [*CHECKOUT.glob("*.md"), *PAGES], ids=lambda p: p.stem)
def test_links_lead_to_files_and_headings(page):
    for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_readme_leads_to_every_page():
    assert [page.name for page in PAGES if f"(docs/{page.name}" not in README.read_text()] == []


def test_the_readme_runs_as_written(reader):
    page = reader.run(sys.executable, RUN_PAGE, README)

    assert "Hello, Ada!" in page.output
    assert """/report got b'{"id": 7}'""" in page.output
    (hello,) = reader.dev.call("/v1/jobs/hello/runs")["items"]
    assert (hello["status"], hello["result"]) == ("SUCCEEDED", "Hello, Ada!")
    first = reader.dev.call("/v1/jobs/report/runs")["items"][-1]
    assert (first["status"], first["result"]["status"]) == ("SUCCEEDED", 204)
    assert reader.dev.call("/v1/jobs/report")["schedule"]["timezone"] == "Europe/Berlin"
    assert reader.dev.call("/v1/jobs/news.start_week")["nextRunAt"].endswith("T23:00:00Z")
    assert "sent to team 7" in page.output
    once = reader.dev.call("/v1/jobs?type=send_digest")["items"][-1]
    assert (once["payload"], once["maxRetries"]) == ({"team": 3}, 3)


@pytest.mark.parametrize("word", ["lane", "ledger", "bucket", "mend", "spelling"])
def test_users_pages_have_a_private_word_only_if_concepts_explains_it(word):
    explained = f"**{word}**" in (CHECKOUT / "docs/concepts.md").read_text().lower()
    pages = [page for page in (README, *PAGES) if page.name != "architecture.md"]
    pattern = re.compile(rf"\b{word}(s|ed|ing)?\b", re.IGNORECASE)
    assert explained or [page.name for page in pages if pattern.search(page.read_text())] == []
