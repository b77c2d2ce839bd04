"""A cell to cache, and what a cache holds after a run."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import ModelSource
from octopus_check.core.data.requests import Cell, Edit, Sampling

MODEL = ModelSource("name", "folder", "float32", "weights", "files")
EDIT = Edit(HookPoint(3), vectors=np.ones((1, 4), np.float32))
CELL = Cell(MODEL, (1, 2, 3), (EDIT,), Sampling(8, 0.9, 20, 0.95, stop=(2,)), 0)
LOOSE_CHECK = {"rate": {"metric": "loops", "below": 0.999}}


def stored_samples(cache=None):
    path = Path(cache or os.environ["OCTOPUS_CHECK_CACHE"]) / "cache.sqlite"
    try:
        with closing(sqlite3.connect(f"file:{path}?mode=rw", uri=True, timeout=30)) as db:
            return {
                (cell, index): tokens for cell, index, tokens in db.execute("SELECT cell, idx, tokens FROM samples")
            }
    except sqlite3.OperationalError:
        return {}


def assert_same_but_for_rounding(found, expected):
    assert found.keys() == expected.keys()
    assert sum(found[key] != expected[key] for key in expected) <= len(expected) / 200
