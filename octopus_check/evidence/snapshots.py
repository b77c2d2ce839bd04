"""A file's content as it was at one moment. A large one is kept on disk, and not in memory."""

import gzip
import hashlib
import json
import tempfile
import weakref
from functools import cached_property
from typing import IO

from octopus_check.common import limits
from octopus_check.common.errors import ClaimError, explained
from octopus_check.common.files import text_chunks

IN_MEMORY_BYTES = 16 * limits.MIB


class Snapshot:
    def __init__(self, content: IO[bytes] | gzip.GzipFile, name: str) -> None:
        self.name = name
        self._copy = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._copy.close)
        while chunk := content.read(limits.MIB):
            self._copy.write(chunk)
            if self._copy.tell() > limits.DATA_FILE_BYTES:
                raise ClaimError(f"{name}: larger than the limit of {limits.DATA_FILE_BYTES // limits.MIB} MiB")

    def rewound(self) -> IO[bytes]:
        self._copy.seek(0)
        return self._copy

    def text(self) -> str:
        return "".join(text_chunks(self.rewound(), self.name))

    @cached_property
    def unpacked(self) -> "Snapshot":
        with explained(f"{self.name}: not a whole gzip file"), gzip.GzipFile(fileobj=self.rewound(), mode="rb") as file:
            return Snapshot(file, f"{self.name}, unpacked")

    @cached_property
    def sha256(self) -> str:
        self.rewound()
        return hashlib.file_digest(self._copy, "sha256").hexdigest()

    @cached_property
    def text_digest(self) -> str:
        """Equal to `digest(self.text())`, which locks hold, with no need for the whole text at once."""
        hashed = hashlib.sha256(b'["')
        for chunk in text_chunks(self.rewound(), self.name):
            hashed.update(json.dumps(chunk)[1:-1].encode())
        hashed.update(b'"]')
        return hashed.hexdigest()[:32]
