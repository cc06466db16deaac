"""Data-parallel training of a `--split-step` library, over torch.distributed."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from salicon.errors import Error
from salicon.model import Model
from salicon.tensors import DeviceTensor


class DataParallel:
    """One worker's model. Every worker of the group makes the same calls, in the same order.

    It starts with a `synchronize`.
    """

    def __init__(
        self, model: Model, group: dist.ProcessGroup | None = None, *, entry: str = "main"
    ) -> None:
        self.model = model
        self._group = group
        self._entry = entry
        self._update = "update" if entry == "main" else f"{entry}_update"
        self._sums = [name for name in model.variables if name.startswith(f"{entry}/grad")]
        if not self._sums:
            raise Error(f"entry '{entry}' keeps no gradients\n  try: compile it with --split-step")
        on_gpu = model.target == "cuda" and "nccl" in dist.get_backend(group)
        self._device = torch.device("cuda", model._device) if on_gpu else torch.device("cpu")
        self.synchronize()

    def synchronize(self) -> None:
        """Gives all workers the first one's variables, as after it has loaded a checkpoint.

        Each gets random numbers of its own, which follow from the first one's.
        """
        for name, info in self.model.variables.items():
            value = self.model.read_variable(name)
            if name == "random_state" and not value:
                value[...] = self.model._options["seed"]
            raw = torch.from_numpy(value.reshape(-1).view(np.uint8)).to(self._device)
            dist.broadcast(raw, group=self._group, group_src=0)
            value = raw.cpu().numpy().view(info.dtype).reshape(value.shape)
            rank = dist.get_rank(self._group)
            if name == "random_state":
                value += np.uint64(rank)
            elif name in self._sums and rank > 0:
                value[...] = 0
            self.model.write_variable(name, value)

    def step(self, *batches: Mapping[str, Any]) -> float:
        """Takes one step on all the workers' batches, and returns the mean loss over them.

        Workers may have different numbers of batches, or none. If a batch fails or is not finite on
        any, no weight changes and all raise Error. They may then go on.
        """
        failure = None
        try:
            for batch in batches:
                self.model.run(batch, entry=self._entry)
        except Error as error:
            failure = error
            self.model.write_variable(f"{self._entry}/grad_loss", np.nan)
        self._add_sums()
        try:
            return float(self.model.run({}, entry=self._update)[0])
        except Error as error:
            raise failure or error from None

    def _add_sums(self) -> None:
        with self.model.gradients(entry=self._entry) as sums:
            if not isinstance(sums, DeviceTensor):
                dist.all_reduce(torch.from_numpy(sums), group=self._group)
            elif self._device.type == "cuda":
                self._add_on_gpu(sums)
            else:
                self._add_through_host()

    def _add_on_gpu(self, sums: DeviceTensor) -> None:
        layout = {
            "shape": sums.shape,
            "typestr": "<f4",
            "data": (sums.pointer, False),
            "version": 2,
        }
        view = SimpleNamespace(__cuda_array_interface__=layout)
        dist.all_reduce(torch.as_tensor(view, device=self._device), group=self._group)
        # The update runs on a stream of the library's own.
        torch.cuda.current_stream(self._device).synchronize()

    def _add_through_host(self) -> None:
        for name in self._sums:
            value = self.model.read_variable(name)
            dist.all_reduce(torch.from_numpy(value), group=self._group)
            self.model.write_variable(name, value)
