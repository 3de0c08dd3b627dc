"""YAML whose aliases cannot make a small text stand for billions of values."""

from __future__ import annotations

from typing import Any

import yaml

MOST_VALUES = 200_000


def load_yaml(text: str) -> Any:
    """As `yaml.safe_load`. Whatever is wrong with the text raises `yaml.YAMLError`."""
    sizes: dict[int, int] = {}

    def size(node: Any) -> int:
        if id(node) not in sizes:
            sizes[id(node)] = MOST_VALUES  # so that a node that contains itself exceeds the limit
            pairs = isinstance(node, yaml.MappingNode)
            parts = [part for pair in node.value for part in pair] if pairs else node.value
            sizes[id(node)] = 1 + (0 if isinstance(node, yaml.ScalarNode) else sum(map(size, parts)))
        if sizes[id(node)] > MOST_VALUES:
            raise yaml.YAMLError(f"with its aliases spelled out it has over {MOST_VALUES:,} values")
        return sizes[id(node)]

    try:
        loader = yaml.SafeLoader(text)
        root = loader.get_single_node()
        return loader.construct_document(root) if root is not None and size(root) else None
    except (ValueError, OverflowError, LookupError, AttributeError, RecursionError) as error:
        raise yaml.YAMLError(str(error)[:100]) from error
