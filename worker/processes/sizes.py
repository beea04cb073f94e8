"""Amounts of memory, as people write them."""

import re
from decimal import Decimal

from ...domain.problems import Invalid, quoted

MB = 1000**2

_SIZE = re.compile(r"\s*([0-9]{1,20}(?:\.[0-9]{1,20})?)\s*(?:([kmgt])(i?))?b?\s*", re.I | re.A)


def parse_size(size: object, field: str) -> int:
    """Bytes. As in Kubernetes, `MB` and `M` count in thousands, `MiB` and `Mi` in 1,024s."""
    found = _SIZE.fullmatch(str(size)) if isinstance(size, str | int | float) else None
    if found is None:
        raise Invalid(
            f'{field}: expected bytes or a size such as "512MB" or "1 GiB", not {quoted(str(size))}'
        )
    number, prefix, binary = found.groups()
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    count = int(Decimal(number) * (1024 if binary else 1000) ** power)
    if count < MB:
        raise Invalid(f'{field}: no process fits into {count} bytes: give a unit, as in "512MB"')
    return count


def format_size(count: int) -> str:
    return f"{count / MB:,.0f} MB"
