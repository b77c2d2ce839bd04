"""Our parsers answer any input with a result or a ClaimError, never with another exception."""

import json
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from octopus_check import ClaimError
from octopus_check.claims.documents import ClaimFile
from octopus_check.claims.loading import Loader
from octopus_check.claims.schema import json_schema
from octopus_check.core.parsing import yaml_file
from octopus_check.evidence.lock.entries import FORMAT
from octopus_check.evidence.lock.file_format import read_lock
from tests.support.recordings import as_csv
from tests.support.studies import DOSE, PROMPTS, rows

KEYS = sorted(
    {
        key
        for part in json_schema()["$defs"].values()
        for shape in part.get("anyOf", [part])
        for key in shape.get("properties", ())
    }
)
PIECES = [
    *"[]{},:#&*!|>'\"%\n\t -~?\\/\0",
    "1e999",
    "-1",
    "0",
    ".nan",
    "9" * 30,
    "null",
    "<<: ",
    "é",
    "dose",
    "all",
    "a/0",
    "~x",
]
PIECE = st.sampled_from(PIECES) | st.sampled_from(KEYS).map(lambda key: f"{key}: ")
VALUE = st.recursive(
    st.sampled_from([*PIECES, None, "loops", "nll", "0.5", "500", "true", "rows.json"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from([*KEYS, "0", "x"]), inner, max_size=3),
    max_leaves=5,
)
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 6), PIECE), min_size=1, max_size=4)
FUZZ = settings(max_examples=400)


def edited(text, edits):
    for place, removed, piece in edits:
        start = int(place * len(text))
        text = text[:start] + piece + text[start + removed :]
    return text


def mappings(value):
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from mappings(item)


@FUZZ
@given(edits=EDITS)
def test_edited_claim_text(edits, study):
    with suppress(ClaimError):
        assert Loader().claim(study.write("claim.yaml", edited(DOSE, edits).encode())).checks


@settings(max_examples=1500)
@given(which=st.integers(0, 20), key=st.sampled_from(KEYS), value=VALUE)
def test_any_value_under_any_key(which, key, value, study):
    path = study.folder / "claim.yaml"
    data = yaml_file.parse(path, DOSE + "metrics: {own: {}}\nsampling: {}").data
    data["metrics"]["own"] |= {} if which % 2 else {"regex": "x"}
    places = list(mappings(data))
    places[which % len(places)][key] = value
    with suppress(ClaimError):
        assert isinstance(Loader().from_data(path, data).document, ClaimFile)


@settings(max_examples=150)
@given(edits=EDITS, kind=st.sampled_from(["json", "jsonl", "csv"]))
def test_edited_recordings(edits, kind, study):
    table = rows({0: 0, 500: 2}, samples=2, prompts=PROMPTS[:1], feature=7, temperature=0.9, nll=1.5, layer=3)
    text = {"json": json.dumps(table), "jsonl": "\n".join(map(json.dumps, table)), "csv": as_csv(table)}[kind]
    study.write(f"rows.{kind}", edited(text, edits).encode())
    study.write("claim.yaml", DOSE.replace("rows.json", f"rows.{kind}").replace("all, samples: 12", "one, samples: 2"))
    assert "unexpected" not in study.result().grounds[0]


def test_edited_locks(study):
    study.dose()
    study.run(update_lock=True)
    text = (study.folder / "octopus.lock").read_text()

    @FUZZ
    @given(EDITS)
    def read(edits):
        with suppress(ClaimError):
            assert read_lock(study.write("octopus.lock", edited(text, edits).encode())).format in range(1, FORMAT + 1)

    read()
