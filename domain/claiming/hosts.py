"""Whether a webhook host answers a tenant, judged by how its latest attempts ended."""

from collections import OrderedDict
from typing import Literal

Standing = Literal["answers", "unproven", "hangs"]
# A tenant and a host. Each tenant has its own verdict, since a host may hang for one alone.
Pair = tuple[str, str]

REMEMBERED = 200_000
# An answer gives this much credit, and a timeout takes one away.
_CREDIT = 2


class Hosts:
    def __init__(self) -> None:
        self._credit: OrderedDict[Pair, int] = OrderedDict()

    def standing(self, pair: Pair) -> Standing:
        credit = self._credit.get(pair, 0)
        return "answers" if credit > 0 else "hangs" if credit < 0 else "unproven"

    def note(self, pair: Pair, *, answers: int, timeouts: int) -> None:
        credit = self._credit.pop(pair, 0)
        self._credit[pair] = _CREDIT if answers else credit - timeouts
        if len(self._credit) > REMEMBERED:
            self._credit.popitem(last=False)
