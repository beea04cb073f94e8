"""Signs browsers in and out. A sign-in holds on every node, and ends when its key is revoked."""

from ...domain.callers import Caller
from ...domain.problems import Unauthorized
from ...store.access import sign_ins
from ...store.database import Database
from .access import Access, Allowances


class SignIns:
    def __init__(self, db: Database, access: Access) -> None:
        self._db = db
        self._access = access
        # Apart from the API's, so that people can look while their programs use up the quota.
        self._allowances = Allowances()

    async def with_key(self, key: str) -> str:
        caller = await self._access.identify(key)
        self._allowances.spend(caller)
        return await sign_ins.add_sign_in(self._db, caller.key_id)

    async def with_link(self, token: str) -> str:
        if (key_id := await sign_ins.take_link(self._db, token)) is None:
            raise Unauthorized("this link has been used or has expired: sign in with an API key")
        return await sign_ins.add_sign_in(self._db, key_id)

    async def caller(self, token: str) -> Caller | None:
        if caller := await sign_ins.signed_in(self._db, token):
            self._allowances.spend(caller)
        return caller

    async def end(self, token: str) -> None:
        await sign_ins.remove_sign_in(self._db, token)
