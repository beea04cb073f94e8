"""Small pieces of English."""

from collections.abc import Sequence


def counted(amount: float, noun: str) -> str:
    return f"{amount:,.12g} {noun}{'' if amount == 1 else 's'}"


def ordinal(number: int) -> str:
    ending = {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{'th' if number % 100 in (11, 12, 13) else ending}"


def listed(items: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else items[0]
