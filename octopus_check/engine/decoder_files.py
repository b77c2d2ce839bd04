"""Finds where a loaded decoder lies in the files that it was loaded from, whatever their tensors are called."""

import itertools
import json
import struct
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from octopus_check.common.floats import STORED_AS
from octopus_check.datatypes.decoders import StoredDecoder

BLOCK_ROWS = 1024
ZIP_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of the name and the extra field, which follow it


def _safetensors_spans(path: Path) -> list[range]:
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data_start = file.tell()
    offsets = (tensor["data_offsets"] for name, tensor in header.items() if name != "__metadata__")
    return [range(data_start + start, data_start + stop) for start, stop in offsets]


def _zip_spans(path: Path) -> Iterator[range]:
    """`torch.save` and `numpy.savez` both write a zip file, with an uncompressed member for each tensor."""
    with path.open("rb") as file, zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            if member.compress_type == zipfile.ZIP_STORED:
                file.seek(member.header_offset)
                start = member.header_offset + ZIP_HEADER.size + sum(ZIP_HEADER.unpack(file.read(ZIP_HEADER.size)))
                yield range(start, start + member.file_size)


def _spans(name: str, path: Path) -> list[range]:
    """The bytes of each tensor, perhaps after a header of its own."""
    if name.endswith(".safetensors"):
        return _safetensors_spans(path)
    return list(_zip_spans(path)) if zipfile.is_zipfile(path) else []


def _candidates(name: str, path: Path, features: int, width: int, divisor: float) -> Iterator[StoredDecoder]:
    for span, dtype, transposed in itertools.product(_spans(name, path), STORED_AS, (False, True)):
        offset = span.stop - features * width * np.dtype(STORED_AS[dtype]).itemsize
        if offset >= span.start:
            yield StoredDecoder(name, offset, dtype, features, width, transposed, divisor)


def _holds(candidate: StoredDecoder, path: Path, decoder: NDArray[np.float32]) -> bool:
    """Every value is compared, since directions go into cache keys. The first row rules most candidates out."""
    edges = [0, *range(1, len(decoder), BLOCK_ROWS), len(decoder)]
    with np.errstate(all="ignore"):  # bytes that are read as the wrong dtype overflow
        return all(
            np.array_equal(candidate.rows(path, start, stop), decoder[start:stop])
            for start, stop in itertools.pairwise(edges)
        )


def find_decoder(decoder: NDArray[np.float32], files: Mapping[str, Path], divisor: float) -> StoredDecoder | None:
    """None if the files are compressed, or if the loader computes the decoder from them."""
    features, width = decoder.shape
    for name, path in files.items():
        for candidate in _candidates(name, path, features, width, divisor):
            if _holds(candidate, path, decoder):
                return candidate
    return None
