"""A topic as a bag's storage declares it, and what both storages share."""

from collections.abc import Iterable
from dataclasses import dataclass

_MAX_LISTED = 200


class OverLimitError(ValueError):
    """Its text names the limit."""


@dataclass(eq=False)
class Topic:
    name: str
    type: str
    definition: str
    """Of its type, as `.msg` text. Empty where the bag has none."""
    count: int = 0


Message = tuple[Topic, bytes, int]
"""With its time of reception in ns."""


class Topics(dict[str, Topic]):
    def declare(self, name: str, kind: str, definition: str) -> Topic:
        """The same `Topic` for every file and publisher, unless they differ in type."""
        if name in self and self[name].type != kind:
            name = f"{name}:{kind}"
        return self.setdefault(name, Topic(name, kind, definition))


def split(topic: str) -> tuple[str, str]:
    """The namespace with its last slash, and the rest."""
    space, slash, leaf = topic.rpartition("/")
    return space + slash, leaf


def listed(topics: Iterable[Topic]) -> str:
    ordered = sorted(topics, key=lambda topic: topic.name)
    shown = [f"{each.name} ({each.type}, {each.count} messages)" for each in ordered[:_MAX_LISTED]]
    return ", ".join(shown) + (f" and {len(ordered) - len(shown)} more" if len(ordered) > len(shown) else "")
