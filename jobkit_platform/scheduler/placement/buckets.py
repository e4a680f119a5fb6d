"""The index behind every search for room, so that none looks at the whole cluster."""

from collections import OrderedDict
from typing import Generic, TypeVar

Key = TypeVar("Key")
Item = TypeVar("Item")


class Buckets(Generic[Key, Item]):
    """It groups items by a key of which there are few, such as their free GPUs. No bucket is empty."""

    __slots__ = ("by_key", "keys")

    def __init__(self) -> None:
        # A plain dict is slow to find its first item after many removals.
        self.by_key: dict[Key, OrderedDict[Item, None]] = {}
        self.keys: dict[Item, Key] = {}

    def put(self, item: Item, key: Key) -> None:
        if item in self.keys:
            if self.keys[item] == key:
                return
            self.remove(item)
        self.keys[item] = key
        if key not in self.by_key:
            self.by_key[key] = OrderedDict()
        self.by_key[key][item] = None

    def remove(self, item: Item) -> None:
        key = self.keys.pop(item)
        bucket = self.by_key[key]
        del bucket[item]
        if not bucket:
            del self.by_key[key]
