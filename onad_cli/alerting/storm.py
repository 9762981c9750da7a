"""One cause moves many series, so those of one family may share an incident."""

import re
from collections.abc import Callable, Hashable
from itertools import islice
from typing import Any, NamedTuple

# A series that has stopped reporting never ends its incident, and must not speak for others.
_FRESH_SECONDS = 3600.0
_TWO_WORDS = re.compile(r"[^_.:]*[_.:]?[^_.:\d]*")


class Sharing(NamedTuple):
    family_of: Callable[[dict[str, str]], Hashable]
    fewest: int
    """Nothing is shared until so many incidents are open."""


BY_METRIC = Sharing(lambda key: _TWO_WORDS.findall(next(iter(key.values()), ""))[0], 5)
"""By the first two words of the name: `node_cpu`, `node_load`."""
BY_KEY = Sharing(lambda key: tuple(key.items())[:-1], 0)
"""For the late fields of one key."""


class Storm:
    """`incidents` has the arrays of all keys' incidents, and `slots` those that are open."""

    def __init__(
        self,
        incidents: Any,
        key_of: Callable[[int], dict[str, str]],
        sharing: list[Sharing],
        slots: list[int],
    ) -> None:
        self._incidents, self._key_of, self._sharing = incidents, key_of, sharing
        self._open: set[int] = set()
        self._families: dict[Hashable, set[int]] = {}
        for slot in slots:
            self._join(slot)

    def _family(self, slot: int, sharing: Sharing) -> set[int]:
        return self._families.setdefault(sharing.family_of(self._key_of(slot)), set())

    def _join(self, slot: int) -> None:
        for sharing in self._sharing:
            self._family(slot, sharing).add(slot)
        self._open.add(slot)

    def leader(self, slot: int, severity: int) -> int | None:
        """The key whose incident, at least as severe, stands for this one's. If none, it opens."""
        m = self._incidents

        def is_alive(at: int) -> bool:
            return bool(m.id[at]) and not m.last_anomaly[slot] - m.last_anomaly[at] > _FRESH_SECONDS

        for sharing in self._sharing:
            if len(list(islice(filter(is_alive, self._open), sharing.fewest))) == sharing.fewest:
                for at in sorted(self._family(slot, sharing)):
                    if is_alive(at) and m.severity[at] >= severity:
                        return at
        self._join(slot)
        return None
