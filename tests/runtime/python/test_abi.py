"""The package's ctypes mirror of salicon.h, checked by the C compiler against the header."""

import ctypes
import re
import subprocess
from pathlib import Path

from salicon import _abi, tensors
from salicon.errors import Status

HEADER = Path(__file__).parents[3] / "runtime/salicon.h"


def enumerators(after):
    """The names of the enumeration that follows this text, without their prefix."""
    text = HEADER.read_text()
    body = re.search(r"enum \{(.*?)\};", text[text.index(after) :], re.S)[1]
    return dict(re.findall(r"SALICON_(\w+) = (\d+)", body))


def claims():
    """Conditions in C that hold if the mirror is right."""
    for name, value in vars(_abi).items():
        if name.isupper() and isinstance(value, int):
            yield f"SALICON_{'INTERFACE_' * (name == 'VERSION')}{name} == {value}"
        elif isinstance(value, type) and ctypes.Structure in value.__bases__:
            struct = "salicon" + re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)
            yield f"sizeof({struct}) == {ctypes.sizeof(value)}"
            for field, _ in value._fields_:
                yield f"offsetof({struct}, {field}) == {getattr(value, field).offset}"
                yield f"sizeof((({struct}*)0)->{field}) == {getattr(value, field).size}"


def test_every_struct_and_constant_is_laid_out_as_in_c():
    source = "".join(f'_Static_assert({claim}, "");\n' for claim in claims())
    assert source.count("offsetof") > 60
    command = ["cc", "-fsyntax-only", "-include", HEADER, "-x", "c", "-"]
    subprocess.run(command, input=source, text=True, check=True)


def test_every_status_has_its_name():
    assert {each.name: str(each.value) for each in Status} == enumerators("salicon_status;")


def test_every_element_type_has_a_dtype():
    codes = map(int, enumerators("Element types").values())
    assert sorted(codes) == sorted(tensors._NUMPY_TYPES | tensors._NARROW_TYPES)
