"""The tenants, keys, secrets and sign-ins that a release made, and what they must still do."""

import json

from tests.release.answers import differences
from tests.release.copies import settings_of
from tests.support.installation import Api
from tests.support.tasks import refusal

_LISTS = ("tenants list --json", "keys list --json")


class Access:
    def __init__(self, installation):
        self.api, self.env = installation, settings_of(installation)

    async def grant(self, released):
        self.reader, self.revoked, self.confined, *self.secrets, _ = await released.commands(
            "keys create --tenant acme --read-only --note 'for the wall display'",
            "keys create --tenant acme",
            "keys create --tenant confined",
            "tenants secret acme",
            "tenants rotate-secret acme",
            "tenants set confined --tasks webhook --max-active-jobs 1 --max-request-rate 500",
            env=self.env,
        )
        _, *self.lists = await released.commands(
            f"keys revoke {self.revoked}", *_LISTS, env=self.env
        )
        await self._with(self.confined).create(target=self.api.url, name="own", paused=True)
        url, form = f"{self.api.url}/ui/sign-in", {"key": self.api.key}
        async with self.api.http.post(url, data=form, allow_redirects=False) as reply:
            self.cookie = reply.headers["Set-Cookie"].split(";")[0]

    async def check(self, today):
        lists = await today.commands(*_LISTS, env=self.env)
        assert differences([*map(json.loads, self.lists)], [*map(json.loads, lists)]) == []

        reader, revoked, confined = map(self._with, (self.reader, self.revoked, self.confined))
        task, webhook = {"type": "echo"}, {"target": self.api.url}
        assert await reader.all("/v1/jobs")
        assert await refusal(reader, "POST", "/v1/jobs", task) == (403, "read_only")
        assert await refusal(revoked, "GET", "/v1/jobs") == (401, "unauthorized")
        assert [job["name"] for job in await confined.all("/v1/jobs")] == ["own"]
        assert await refusal(confined, "POST", "/v1/jobs", task) == (403, "task_not_allowed")
        assert await refusal(confined, "POST", "/v1/jobs", webhook) == (429, "job_quota")

        for page in ("", "/jobs", "/jobs/delayed", "/jobs/aborted", "/dead-letters", "/tasks"):
            url, cookie = f"{self.api.url}/ui{page}", {"Cookie": self.cookie}
            async with self.api.http.get(url, headers=cookie, allow_redirects=False) as reply:
                assert reply.status == 200, page

    def _with(self, key):
        return Api(self.api.http, self.api.url, key)
