"""Tags chosen tokens with en_core_web_sm's own layers, computing only what their tags depend on.

Each of its four layers reads a token and its two neighbours. So a window of nine tokens narrows to seven, five, three
and one, where the pipeline would compute every token at every layer.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

REACH = 4  # tokens on each side


def tag(pipeline: Any, tokens: Sequence[Any]) -> None:
    if not tokens:
        return
    network, tagger = pipeline.get_pipe("tok2vec").model, pipeline.get_pipe("tagger")
    states = _embedded_windows(network.get_ref("embed"), tokens)
    for block in (layer for layer in network.get_ref("encode").walk(order="dfs_pre") if _is_residual(layer)):
        states = _narrowed(block, states)
    labels, scores = tagger.labels, tagger.model.get_ref("softmax").predict(states[:, 0])
    for token, best in zip(tokens, scores.argmax(1), strict=True):
        token.tag_ = labels[best]


def _is_residual(layer: Any) -> bool:
    return bool(layer.name.startswith("residual(") and len(layer.layers) == 1)


def _embedded_windows(embed: Any, tokens: Sequence[Any]) -> NDArray[np.float32]:
    """[tokens, 9, width], with zeros beyond a text's ends, as the pipeline pads it. Equal tokens are embedded once."""
    extract, _, tables, mix, _ = embed.layers
    rows: dict[tuple[int, ...], int] = {}
    windows = np.full((len(tokens), 2 * REACH + 1), -1)
    for window, token, features in zip(windows, tokens, extract.predict([each.doc for each in tokens]), strict=True):
        first = max(token.i - REACH, 0)
        own = [rows.setdefault(tuple(row), len(rows)) for row in features[first : token.i + REACH + 1].tolist()]
        window[first - token.i + REACH :][: len(own)] = own
    vectors = mix.layers[0].predict(tables.layers[0].predict(np.array(list(rows), dtype=np.uint64)))
    embedded: NDArray[np.float32] = np.concatenate([vectors, np.zeros_like(vectors[:1])])[windows]
    return embedded


def _narrowed(block: Any, states: NDArray[np.float32]) -> NDArray[np.float32]:
    """One residual block, on all but the window's two ends."""
    _, maxout = block.layers[0].layers
    inner = states[:, 1:-1]
    neighbours = np.concatenate([states[:, :-2], inner, states[:, 2:]], axis=-1)
    changed: NDArray[np.float32] = maxout.predict(neighbours.reshape(-1, neighbours.shape[-1])).reshape(inner.shape)
    return inner + changed
