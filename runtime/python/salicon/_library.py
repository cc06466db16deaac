"""Opens a compiled library."""

import ctypes
import tempfile
from pathlib import Path
from typing import BinaryIO

from salicon import _abi
from salicon.errors import Error, Status


class Library:
    """The file that is at a path now, even if another from that path is still loaded."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise Error(f"cannot load {path}: there is no such file")
        # The loader answers a name that it has seen with the library that it loaded then. Under a
        # new name it compares the files themselves.
        with tempfile.TemporaryDirectory(prefix="salicon-") as folder:
            alias = Path(folder, path.name)
            alias.symlink_to(path.resolve())
            try:
                self._library = ctypes.CDLL(str(alias))
            except OSError as error:
                reason = str(error).removeprefix(f"{alias}: ")
                raise Error(f"cannot load {path}: {reason}", Status.UNSUPPORTED) from None
        self._files: dict[str, BinaryIO] = {}
        try:
            self.interface = self._find_interface(path)
            self.hold("library", path)
        except Error:
            self.close()
            raise

    def _find_interface(self, path: Path) -> _abi.Interface:
        get_interface = getattr(self._library, "salicon_get_interface", None)
        if get_interface is None:
            raise Error(f"{path} was not compiled by saliconc")
        get_interface.argtypes = (ctypes.c_uint32,)
        get_interface.restype = ctypes.c_void_p
        address = get_interface(_abi.VERSION)
        if not address:
            raise Error(f"{path} is older than this package: compile it again", Status.UNSUPPORTED)
        return _abi.Interface.from_address(address)

    def hold(self, role: str, path: Path) -> None:
        """Keeps a file open, so that `contents` has it even after it is removed or replaced."""
        earlier = self._files.get(role)
        self._files[role] = path.open("rb")
        if earlier:
            earlier.close()

    def contents(self) -> dict[str, bytes]:
        for file in self._files.values():
            file.seek(0)
        return {role: file.read() for role, file in self._files.items()}

    def close(self) -> None:
        for file in self._files.values():
            file.close()
        ctypes.CDLL(None).dlclose(ctypes.c_void_p(self._library._handle))
