"""The compiled extension, from runtime/python/call.c. `make` builds it."""

from typing import Any

from salicon._arguments import Signature

class Failure(Exception):
    """The library refused a call. The arguments are its status, and its message as bytes."""

class Call:
    """The tensors of one call, whose memory it keeps alive.

    The methods that enter the library need its context to themselves, and release the GIL for as
    long as a kernel may run. No list may change while a method has it.
    """

    def __new__(cls, signature: Signature, inputs: list[Any], stream: int, /) -> Call: ...
    def predict_shapes(self) -> list[tuple[int, ...]]:
        """The outputs' shapes, at their largest."""
    def run(self, outputs: list[Any], is_on_stream: bool, /) -> list[Any]:
        """Returns the results when they are ready. An output that is None gets a new array."""
    def bind_outputs(self, outputs: list[Any], /) -> None: ...
    def enqueue(self) -> None: ...
    def shapes(self) -> list[tuple[int, ...]]:
        """The outputs' shapes, as the library last set them."""
    def address(self) -> int:
        """Of the inputs' `salicon_tensor`s, which the outputs' follow."""
