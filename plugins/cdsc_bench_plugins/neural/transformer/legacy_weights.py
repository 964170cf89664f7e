"""Read `.bin` weights in the format of PyTorch before 1.6, without running code from the file.

`torch.load` reads that format only with an unrestricted unpickler. A file holds five pickles (magic
number, version, system information, state dict, storage keys), and then each storage as an element
count and raw bytes. Here the pickles can only describe tensors, which are built afterwards.
"""

from __future__ import annotations

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cdsc_bench import CorruptFileError

MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
STORAGE_DTYPES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


class _TensorLayout(NamedTuple):
    storage_key: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _LayoutUnpickler(pickle.Unpickler):
    """Unpickles each tensor as a `_TensorLayout`. It imports nothing that the file names."""

    def __init__(self, stream: Any) -> None:
        super().__init__(stream, encoding="utf-8")
        self.storage_dtypes: dict[str, torch.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        # Return new function objects, since a pickle can set attributes on them.
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *arguments: _TensorLayout(*arguments[:4])
            case "torch._utils", "_rebuild_parameter":
                return lambda layout, *_: layout
            case "torch", _ if name in STORAGE_DTYPES:
                return STORAGE_DTYPES[name]
        raise pickle.UnpicklingError(
            f"it refers to {module}.{name}, which is not tensor data and could run code"
        )

    def persistent_load(self, persistent_id: Any) -> Any:
        _, dtype, key, _device, _element_count, view = persistent_id
        if view is not None:
            raise pickle.UnpicklingError("it holds storage views, which predate PyTorch 1.0")
        self.storage_dtypes[key] = dtype
        return key


def read_legacy_weights(path: Path) -> dict[str, Tensor]:
    """Return the state dict in a `.bin` file of the format before PyTorch 1.6.

    Args:
        path: The weights file.

    Raises:
        CorruptFileError: The file is corrupt, or holds anything but a mapping of names to tensors.
    """
    try:
        return _read_state_dict(path)
    except Exception as error:  # A malformed pickle can raise any exception.
        raise CorruptFileError(f"Can't read the weights in {path}: {error}.") from None


def _read_state_dict(path: Path) -> dict[str, Tensor]:
    with path.open("rb") as stream:
        magic_number, _version, _system = (_LayoutUnpickler(stream).load() for _ in range(3))
        if magic_number != MAGIC_NUMBER:
            raise ValueError("it is not a PyTorch checkpoint")
        unpickler = _LayoutUnpickler(stream)
        layouts = unpickler.load()
        storages = {}
        for key in _LayoutUnpickler(stream).load():
            dtype = unpickler.storage_dtypes[key]
            data_offset = stream.tell() + 8
            byte_count = int.from_bytes(stream.read(8), "little") * dtype.itemsize
            if data_offset + byte_count > path.stat().st_size:
                raise ValueError("the file is truncated")
            content = torch.empty(byte_count, dtype=torch.uint8)
            stream.readinto(content.numpy().data)
            storages[key] = content.view(dtype)
    # `as_strided` raises if a layout exceeds its storage.
    return {
        name: storages[layout.storage_key].as_strided(layout.shape, layout.strides, layout.offset)
        for name, layout in layouts.items()
    }
