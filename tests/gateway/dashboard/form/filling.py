"""Reads a page's form as a browser would send it."""

import base64
import json
from html.parser import HTMLParser
from urllib.parse import parse_qs, urlsplit


class Form(HTMLParser):
    def __init__(self, seen):
        super().__init__()
        self.seen, self.values, self.invalid = seen, {}, set()
        self._name = self._area = self.action = None
        self.feed(seen.html[seen.html.index("<main") :])

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        name, kind = given.get("name"), given.get("type")
        if "aria-invalid" in given:
            assert f"{given['id']}-mistake" in given["aria-describedby"]
            assert f'id="{given["id"]}-mistake"' in self.seen.html
            assert f'href="#{given["id"]}"' in self.seen.html
            self.invalid.add(given["id"].removeprefix("field-"))
        if tag == "form":
            self.action = given["action"]
        elif tag == "textarea":
            self._area, self.values[name] = name, ""
        elif tag == "select":
            self._name = name
        elif tag == "option" and "selected" in given:
            self.values[self._name] = given["value"]
        elif tag == "input" and (kind in ("text", "hidden") or "checked" in given):
            self.values[name] = given.get("value", "on")

    def handle_data(self, text):
        if self._area:
            self.values[self._area] = text.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        self._area = None

    async def send(self, visitor, **changes):
        return await visitor.post(self.action, **self.values | changes)


async def edit_form(visitor, job):
    return Form(await visitor.get(f"/ui/jobs/{job['jobId']}/edit"))


def receipt(seen):
    """The action and the facts that a redirect carries."""
    assert seen.status == 303, seen.text
    (written,) = parse_qs(urlsplit(seen.headers["Location"]).query)["done"]
    return tuple(json.loads(base64.urlsafe_b64decode(written.partition(".")[0]))[:2])


async def stored(tw):
    """All that is held of the jobs and their fires."""
    return [await tw.sql(f"SELECT * FROM {table} ORDER BY 1, 2") for table in ("jobs", "fires")]
