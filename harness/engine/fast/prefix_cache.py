"""A prefix tree that assigns a storage slot to each distinct token."""

from collections import OrderedDict
from collections.abc import Iterable, MutableSequence

ROOT = -1
SLOT_BITS = 32


class PrefixCache:
    """A tree of at most `capacity` nodes, with reference counts and least-recently-used eviction.

    A node is identified by its slot, and keyed by its parent and an integer label. A sequence holds a path, which is
    the list of slots from the root. Two sequences therefore share a slot only if all their labels up to it are equal.
    The tree stores no tensors: a caller must compute each new slot before it releases the path.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._slots_by_key: dict[int, int] = {}
        self._keys: list[int] = []
        # A node's count is the number of paths that end at it, plus the number of its referenced children.
        self._reference_counts: list[int] = []
        self._evictable_slots: OrderedDict[int, None] = OrderedDict()  # a child always precedes its parent

    @property
    def available_count(self) -> int:
        """The number of slots that no path holds."""
        return self.capacity - len(self._keys) + len(self._evictable_slots)

    def extend_path(self, path: MutableSequence[int], labels: Iterable[int], max_new_count: int) -> int:
        """Append the slots of `labels` to `path`, stopping before it would create more than `max_new_count` nodes.

        Returns:
            The number of nodes created. They are the last ones of `path`.
        """
        parent = path[-1] if path else ROOT
        counts, new_count = self._reference_counts, 0
        for label in labels:
            key = (label << SLOT_BITS) + parent
            slot = self._slots_by_key.get(key)
            if slot is None:
                if new_count >= max_new_count:
                    break
                slot = self._allocate_slot(key)
                new_count += 1
            elif counts[slot] == 0:
                del self._evictable_slots[slot]
            elif parent != ROOT:  # the parent already counts this child, and the path no longer ends at the parent
                counts[parent] -= 1
            counts[slot] += 1
            path.append(slot)
            parent = slot
        return new_count

    def release_path(self, path: MutableSequence[int]) -> None:
        """Empty `path`. Its nodes stay cached until their slots are needed."""
        for slot in reversed(path):
            self._reference_counts[slot] -= 1
            if self._reference_counts[slot]:
                break
            self._evictable_slots[slot] = None
        del path[:]

    def _allocate_slot(self, key: int) -> int:
        if len(self._keys) < self.capacity:
            slot = len(self._keys)
            self._keys.append(key)
            self._reference_counts.append(0)
        else:
            slot, _ = self._evictable_slots.popitem(last=False)
            del self._slots_by_key[self._keys[slot]]
            self._keys[slot] = key
        self._slots_by_key[key] = slot
        return slot
