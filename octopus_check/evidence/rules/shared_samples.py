"""Refuses a check whose two selections are the same samples under two sweeps' names: they agree by construction."""

import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence

from octopus_check.claims.measurable import listed, reads_own_feature
from octopus_check.claims.sweeps.identity import interventions_of
from octopus_check.claims.sweeps.recording_keys import RecordedFile
from octopus_check.core.data.samples import Point, Sample
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError
from octopus_check.evidence.inputs import Inputs
from octopus_check.evidence.needs import Need
from octopus_check.evidence.origin import MANY_TEXTS, REPEAT_CHARACTERS
from octopus_check.evidence.recordings.blanks import is_textless, needed_columns
from octopus_check.evidence.recordings.recorded_files import constants_of, renamed_columns
from octopus_check.evidence.recordings.rows import Row, as_name, as_number
from octopus_check.evidence.store import Store
from octopus_check.evidence.sweep_evidence import flattened
from octopus_check.evidence.view import View
from octopus_check.metrics.model.numeric import columns_read
from octopus_check.modes.replace import Patch

MANY_ROWS = 4  # two runs do not give this many different rows of results alike, for every unit, by chance


def _read(need: Need) -> list[str]:
    return sorted(needed_columns(need.sweep, need.metric))


def _reading(need: Need, part: RecordedFile, inputs: Inputs) -> Hashable:
    """Equal where two sweeps take the same values from the same rows of a file."""
    renamed = renamed_columns(need.sweep.spec, part)
    ours = ["coefficient", *(need.sweep.spec.id_columns or ["prompt"]), *_read(need)]
    where = frozenset((column, frozenset(values)) for column, values in part.where.items())
    return inputs.text_digest(part.file), part.rows, where, tuple(renamed.get(column, column) for column in ours)


def _may_hold(part: RecordedFile, coefficient: float) -> bool:
    return as_number(constants_of(part).get("coefficient", coefficient)) == coefficient


def stated_cells(need: Need, inputs: Inputs) -> set[object]:
    """From the claim and its files' digests alone. A best row comes from all its files together."""
    spec, readings = need.sweep.spec, {}
    for at in {point.coefficient for point in need.points}:
        own = [_reading(need, part, inputs) for part in spec.recorded or () if _may_hold(part, at)]
        readings[at] = [(frozenset(own), spec.best)] if spec.best else own
    return {(reading, point) for point in need.points for reading in readings[point.coefficient]}


def fields_read(need: Need, samples: Iterable[Sample]) -> set[object]:
    """The places in the files of the values that the metric reads. Best rows may coincide, so they have none."""
    if need.sweep.spec.best:
        return set()
    read = _read(need)
    rows = (sample.columns for sample in samples if isinstance(sample.columns, Row))
    return {(row.layout.place, row.number, *(row.layout.columns.get(each, each) for each in read)) for row in rows}


def reads_a_file_twice(need: Need) -> bool:
    """Then two of its own coefficients may be the same rows."""
    files = need.sweep.spec.files
    return len(set(files)) < len(files)


def are_copied_tables(one: Need, other: Need, cells: Iterable[tuple[list[Sample], list[Sample]]]) -> bool:
    """Whether rows with no text agree in every column, for every unit. One column alone could, by a true null."""
    if _read(one) != _read(other) or one.sweep.spec.best != other.sweep.spec.best:
        return False
    naming = {"prompt", "coefficient", *one.sweep.spec.id_columns, *other.sweep.spec.id_columns}
    distinct = set()
    for first, second in cells:
        if len(first) != len(second):
            return False
        for own, theirs in zip(first, second, strict=True):
            columns = sorted((own.columns.keys() & theirs.columns.keys()) - naming)
            contents = _content_of(own, columns)
            if contents != _content_of(theirs, columns):
                return False
            distinct.add(contents)
    return len(distinct) >= MANY_ROWS


def _content_of(sample: Sample, columns: Sequence[str]) -> tuple[str, ...]:
    return tuple(as_name(sample.columns[column]) for column in columns)


def _pairs(view: View) -> Iterator[tuple[Need, Need]]:
    needs = [view.need(*read) for read in view.claim_check.check.leading_reads()]
    return ((one, other) for one, other in itertools.combinations(needs, 2) if _may_share(one, other))


def _may_share(one: Need, other: Need) -> bool:
    """Two different metrics of the same samples do not agree by construction."""
    is_one_metric = one.claim.registry.fingerprint(one.metric) == other.claim.registry.fingerprint(other.metric)
    return is_one_metric and (one.sweep is not other.sweep or reads_a_file_twice(one))


def _refusal(one: Need, other: Need, what: str) -> ClaimError:
    own = "give each sweep its own recording or `seed`" if one.sweep.generates else "steer one of them"
    return ClaimError(
        f"sweeps {one.sweep.name!r} and {other.sweep.name!r} {what}, so the check would compare samples with "
        f"themselves. Select other coefficients or prompts, or {own}"
    )


def require_distinct_cells(view: View) -> None:
    """Told from the claim and its files' digests, so it is the same from the lock and needs no model."""
    for one, other in _pairs(view):
        if _cells(view.store, one) & _cells(view.store, other):
            alike = "share cells, with the same seed" if one.sweep.generates else "read the same texts alike"
            what = "read the same rows" if view.store.is_recorded(one.sweep) else alike
            raise _refusal(one, other, what)


def _cells(store: Store, need: Need) -> set[object]:
    sweep = need.sweep
    if store.is_recorded(sweep):
        return stated_cells(need, store.inputs)
    # Where nothing is sampled, the seed only draws directions.
    drawn = sweep.setup.model_dump_json(
        exclude={"sae", "layer", "corpus"} | (set() if sweep.generates else {"sampling", "seed"})
    )
    answers = {} if sweep.generates else {each.id: (each.answers, each.foils) for each in listed(sweep.prompts)}
    has_sources = any(spec.how.key == Patch.key and not spec.source_from for spec, _ in sweep.interventions)
    sources = {each.id: each.details for each in listed(sweep.prompts)} if has_sources else {}
    steering = digest(
        [
            (
                interventions_of(each, store.inputs.bytes_digest),
                each.setup.model_dump(mode="json", include={"sae", "layer"}),
                each.steering_seeds,
            )
            for each in (sweep, sweep.matched)
            if each
        ]
    )
    leaves = need.claim.registry.leaves(need.metric)
    of_own_features = any(map(reads_own_feature, leaves))
    is_own = {at: sweep.steered_at(at) or of_own_features for at in sweep.coefficients}
    return {
        (
            drawn,
            (steering, sources.get(point.prompt)) if is_own[point.coefficient] else None,
            point,
            answers.get(point.prompt),
        )
        for point in need.points
    }


def _require_distinct_clamps(view: View) -> None:
    """Other weights and coefficients can give the same levels, which only the edits show."""
    store, needs = view.store, (view.need(*read) for read in view.claim_check.check.leading_reads())
    clamps = [need for need in needs if need.sweep.steering.how.acts_at_zero and not store.is_recorded(need.sweep)]
    for one, other in itertools.combinations(clamps if store.mode != "lock" else (), 2):
        first, second = (set(map(store.source(need.sweep).key, need.points)) for need in (one, other))
        if one.metric == other.metric and first & second:
            raise _refusal(one, other, "clamp the same features to the same levels")


def require_distinct_samples(view: View) -> None:
    """Finds a copy that was sorted, cut or saved in another format, and a live sweep beside its own export."""
    store = view.store
    _require_distinct_clamps(view)
    for one, other in _pairs(view):
        if not {point.prompt for point in one.points} & {point.prompt for point in other.points}:
            continue
        if not (_can_be_read(store, one) and _can_be_read(store, other)):
            continue
        if _rows(store, one) & _rows(store, other):
            raise _refusal(one, other, "read the same rows")
        if bool(one.sweep.directions) != bool(other.sweep.directions):
            continue
        shared = sorted(set(one.points) & set(other.points))
        for _, points in itertools.groupby(shared, key=lambda point: point.coefficient):
            if _are_copies(store, one, other, list(points)):
                raise _refusal(one, other, "hold the same samples")


def _can_be_read(store: Store, need: Need) -> bool:
    return store.is_at_hand(need.sweep) or store.locked(need) is None


def _rows(store: Store, need: Need) -> set[object]:
    """One row is read twice if two sweeps take their coefficients from different columns."""
    if not store.is_recorded(need.sweep):
        return set()
    return fields_read(need, flattened(store.samples(need.sweep, need.points, need.size)))


def _are_copies(store: Store, one: Need, other: Need, points: Sequence[Point]) -> bool:
    first, second = store.source(one.sweep), store.source(other.sweep)
    if first.origin.evidence == second.origin.evidence == "live":
        return any(first.key(point) == second.key(point) for point in points)
    if all(is_textless(sample) for point in points for sample in first.samples(point, one.size)):
        return are_copied_tables(
            one, other, ((first.samples(at, one.size), second.samples(at, other.size)) for at in points)
        )
    columns = sorted(columns_read(one.claim.registry.leaves(one.metric), one.sweep.generates) - {"completion"})
    is_telling = False
    for point in points:
        fewer, more = sorted((first.samples(point, one.size), second.samples(point, other.size)), key=len)
        contents = _contents(fewer, columns)
        if not contents <= _contents(more, columns):
            return False
        # Two runs may well give the same few short answers, or under greedy sampling the same one text.
        long_texts = [text for text, *_ in contents if len(text) >= REPEAT_CHARACTERS]
        is_telling = is_telling or len(long_texts) > 1 or len(contents) == len(fewer) >= MANY_TEXTS
    return is_telling


def _contents(samples: Sequence[Sample], columns: Sequence[str]) -> set[tuple[str, ...]]:
    return {(sample.whole_text, *(str(sample.columns.get(name)) for name in columns)) for sample in samples}
