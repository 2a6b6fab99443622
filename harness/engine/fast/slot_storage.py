"""Tensors that are indexed by the slots of a `PrefixCache`."""

from torch import Tensor

from harness.engine.intervention_hooks import DeviceArrayCache


class SlotStorage:
    """One row for each of `capacity` slots. The first write allocates it, with that write's shape and device."""

    rows: Tensor

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity

    def write_rows(self, slots: DeviceArrayCache, values: Tensor) -> None:
        if not hasattr(self, "rows"):
            self.rows = values.new_empty(self._capacity, *values.shape[1:])
        self.rows.index_copy_(0, slots.to_device(values.device), values)

    def read_rows(self, slots: DeviceArrayCache) -> Tensor:
        return self.rows.index_select(0, slots.to_device(self.rows.device))
