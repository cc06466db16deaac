"""Lets threads run one library at once."""

from collections.abc import Mapping
from typing import Any

from salicon.errors import Error, Status
from salicon.model import Model


class Contexts:
    """Each concurrent run takes a context of its own, over the model's weights."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._idle = [model]

    def run(self, feed: Mapping[str, Any]) -> list[Any]:
        try:
            taken = self._idle.pop()
        except IndexError:
            taken = self.model._sibling()
        try:
            return taken.run(feed)
        except MemoryError as error:
            raise Error(str(error), Status.OUT_OF_MEMORY) from None
        finally:
            self._idle.append(taken)
