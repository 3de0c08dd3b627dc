"""Telling one robot's topics from another's, by the names that they share."""

from __future__ import annotations

import re
from collections.abc import Collection


def namespace_of(topic: str) -> str:
    """/r1 for /r1/odom, and the empty text for /odom."""
    return f"/{topic.lstrip('/')}".rpartition("/")[0]


def _names(namespace: str) -> set[str]:
    return set(filter(None, namespace.split("/")))


def shared_names(namespace: str, topic: str) -> int:
    return len(_names(namespace) & _names(namespace_of(topic)))


def holds(namespace: str, topic: str) -> bool:
    """Whether the topic has all of the namespace's names, as /sensors/r1/points has those of /r1."""
    return shared_names(namespace, topic) == len(_names(namespace))


def is_another_robots(namespace: str, topic: str, all_topics: Collection[str]) -> bool:
    """Whether the namespace has a twin of the topic, or a name that differs from the topic's by a number."""
    own = _names(namespace_of(topic))
    if not (others := _names(namespace) - own):
        return False
    stems = {re.sub(r"\d+", "#", name) for name in own}
    has_twin = bool(own) and f"{namespace}/{topic.rpartition('/')[2]}" in all_topics
    return has_twin or any(re.sub(r"\d+", "#", name) in stems for name in others)
