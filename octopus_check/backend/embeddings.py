"""The small pinned model that embeds texts for the metric `about`. Its vectors are cached."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from octopus_check.backend.runtime import Runtime
from octopus_check.core.errors import ClaimError

MODEL = "sentence-transformers/all-mpnet-base-v2"
COMMIT = "e8c3b32edf5434bc2275fc9bab85f82640a19130"


def embed(texts: Sequence[str], runtime: Runtime) -> NDArray[np.int8]:
    """A row for each of one or more texts. Only its direction counts, so it is kept as a byte for each dimension."""

    def compute(missing: list[str]) -> Iterator[tuple[int, bytes]]:
        run = runtime.engine.embed  # a plan stops here, before the download
        for index, vector in run(runtime.sources.model(MODEL, COMMIT), missing):
            if not (np.isfinite(vector).all() and vector.any()):
                raise ClaimError(f"model {MODEL} gave an embedding of {missing[index][:60]!r} that is 0 or not finite")
            yield index, np.rint(vector * (127 / np.abs(vector).max())).astype(np.int8).tobytes()

    # The commit stands for the weights, so a cached text needs neither the model's files nor the hub.
    stored = runtime.memo.each(MODEL, "embedding", texts, lambda text: ("embedding", COMMIT, text), compute)
    return np.frombuffer(b"".join(stored), np.int8).reshape(len(texts), -1)
