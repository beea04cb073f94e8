"""A hierarchical timing wheel. It reads no clock: its owner passes the time in, as seconds."""

import math
from heapq import heappop, heappush
from itertools import count
from typing import Generic, TypeVar

T = TypeVar("T")

# A slot of level 0 is one tick wide, and a slot of each further level as wide as all 64 slots of
# the level below. An item waits in the finest level that reaches its tick, and moves down when its
# slot begins. Only slots in use exist, and a small heap orders them, so idle time costs nothing.
#
# Say the wheel stands at tick 100 and an item is due at tick 5,000. Level 0 reaches tick 163 and
# level 1 tick 4,159, so the item waits in level 2, in the slot that begins at 4,096. At that tick
# it moves to level 1, into the slot that begins at 4,992, and from there to tick 5,000 of level 0.
_SLOTS = 64
_WIDTHS = tuple(_SLOTS**level for level in range(4))
_RANGE = (_SLOTS - 2) * _WIDTHS[-1]


class TimingWheel(Generic[T]):
    def __init__(self, tick: float, now: float, capacity: int) -> None:
        self._tick = tick
        self._now = now
        self._capacity = capacity
        self._size = 0
        # A slot's key is (first tick, -width): of two that begin together, the wider empties first.
        self._slots: dict[tuple[int, int], list[tuple[int, T]]] = {}
        self._keys: list[tuple[int, int]] = []
        # Items that were past when added. They do not wait for the end of the current tick.
        self._overdue: list[tuple[float, int, T]] = []
        self._arrivals = count()

    def __len__(self) -> int:
        return self._size

    def add(self, deadline: float, item: T) -> bool:
        """False if the wheel is full or the deadline out of range (22 hours at a 5 ms tick)."""
        if self._size >= self._capacity or not deadline <= self._now + _RANGE * self._tick:
            return False
        if deadline <= self._now:
            heappush(self._overdue, (deadline, next(self._arrivals), item))
        else:
            self._place(self._round_up(deadline), item, int(self._now // self._tick))
        self._size += 1
        return True

    def advance(self, now: float) -> list[T]:
        """Takes out the items that are due, in the order of their ticks."""
        self._now = now
        due: list[T] = []
        while self._overdue:
            deadline, _, item = heappop(self._overdue)
            if deadline <= now:
                due.append(item)
            else:  # time went backwards
                self._place(self._round_up(deadline), item, int(now // self._tick))
        while self._keys and self._keys[0][0] * self._tick <= now:
            start, negative_width = key = heappop(self._keys)
            entries = self._slots.pop(key)
            if negative_width == -1:
                due += [item for _, item in entries]
            else:
                for tick, item in entries:
                    self._place(tick, item, start)
        self._size -= len(due)
        return due

    def next_deadline(self) -> float | None:
        """When `advance` next has work: items to give, or items to move down a level."""
        if self._overdue:
            return self._overdue[0][0]
        return self._keys[0][0] * self._tick if self._keys else None

    def _round_up(self, deadline: float) -> int:
        """The first tick whose time, computed just as `advance` does, is not before `deadline`."""
        tick = math.ceil(deadline / self._tick) - 1
        while tick * self._tick < deadline:
            tick += 1
        return tick

    def _place(self, tick: int, item: T, current: int) -> None:
        for width in _WIDTHS:
            if tick // width - current // width < _SLOTS:
                break
        key = (tick - tick % width, -width)
        slot = self._slots.get(key)
        if slot is None:
            slot = self._slots[key] = []
            heappush(self._keys, key)
        slot.append((tick, item))
