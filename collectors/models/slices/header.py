"""A GGUF's metadata and its list of tensors, read without its weights."""

import math
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gguf
from gguf import GGMLQuantizationType as TensorType
from gguf import GGUFValueType, ReaderField

from ....data.errors import VkwatchError

_LONGEST_SETTING = 1000  # an array with an entry for each layer is shorter, and a vocabulary longer


class Tensor(NamedTuple):
    shape: tuple[int, ...]  # in ggml's order, so the length of a row comes first
    type: TensorType

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def size_bytes(self) -> int:
        block_length, block_bytes = gguf.GGML_QUANT_SIZES[self.type]
        return self.elements // block_length * block_bytes


class Header(NamedTuple):
    architecture: str
    file_type: int | None
    settings: dict[str, gguf.GGUFValue]  # the architecture's own keys, without its name in front
    tensors: dict[str, Tensor]

    def setting(self, key: str, default: Any = None) -> Any:
        return self.settings[key].value if key in self.settings else default

    @property
    def layers(self) -> int:
        return self.setting("block_count", 0)

    @property
    def size_bytes(self) -> int:
        return sum(tensor.size_bytes for tensor in self.tensors.values())


class IncompleteHeader(VkwatchError):
    def __init__(self) -> None:
        super().__init__("The model's file ends in the middle of its header.")


def read_header(parts: Sequence[Path]) -> Header:
    """The header of a model in one or several files. Each file may stop where its weights would begin."""
    readers = [_open(part) for part in parts]
    fields = readers[0].fields
    if "general.architecture" not in fields:
        raise VkwatchError(f"{parts[0].name} names no architecture. Of a split model, name the first part.")
    architecture = fields["general.architecture"].contents()
    return Header(
        architecture=architecture,
        file_type=fields["general.file_type"].contents() if "general.file_type" in fields else None,
        settings={
            key.removeprefix(f"{architecture}."): gguf.GGUFValue(field.contents(), *field.types[:2])
            for key, field in fields.items()
            if key.startswith(f"{architecture}.") and field.types
        },
        tensors={name: tensor for reader in readers for name, tensor in reader.listed.items()},
    )


def _open(path: Path) -> "_HeaderReader":
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise VkwatchError(f"{path.name} is not a GGUF file.")
    try:
        return _HeaderReader(path)
    except (IndexError, KeyError, ValueError, RecursionError, struct.error) as error:
        raise VkwatchError(f"Cannot read the header of {path.name}. A newer gguf package may: {error}") from error


class _HeaderReader(gguf.GGUFReader):
    """The library's reader, which by itself maps every tensor's data and takes seconds over a tokenizer."""

    listed: dict[str, Tensor]

    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
        if offset + dtype().itemsize * int(count) > len(self.data):
            raise IncompleteHeader
        return super()._get(offset, dtype, count, override_order)

    def _get_field_parts(self, orig_offs: int, raw_type: int) -> Any:
        """Step over the tokenizer's arrays, which have an entry for each token."""
        if raw_type == GGUFValueType.ARRAY:
            item_type, count = self._unpack("<IQ", orig_offs)
            if count > _LONGEST_SETTING:
                return self._array_end(orig_offs + 12, GGUFValueType(item_type), count) - orig_offs, [], [], []
        return super()._get_field_parts(orig_offs, raw_type)

    def _array_end(self, offset: int, item_type: GGUFValueType, count: int) -> int:
        if item_type != GGUFValueType.STRING:
            return offset + count * self.gguf_scalar_to_np[item_type]().itemsize
        for _ in range(count):
            offset += 8 + self._unpack("<Q", offset)[0]
        return offset

    def _unpack(self, layout: str, offset: int) -> tuple[int, ...]:
        if offset + struct.calcsize(layout) > len(self.data):
            raise IncompleteHeader
        return struct.unpack_from(layout, self.data, offset)  # pyright: ignore[reportArgumentType]

    def _build_tensors(self, start_offs: int, fields: list[ReaderField]) -> None:
        self.listed = {}
        for field in fields:
            *_, shape, tensor_type, _offset = field.parts
            self.listed[field.name] = Tensor(tuple(shape.tolist()), TensorType(tensor_type[0]))
