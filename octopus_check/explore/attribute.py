"""Which features, heads or neurons matter for a task: screened by gradients, and confirmed by real patches."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from octopus_check.claims.prompts.pairs import has_source, source_of, written_prompt
from octopus_check.claims.prompts.rewordings import unit_id
from octopus_check.core.data.components import Component
from octopus_check.core.data.passages import Attributions
from octopus_check.core.data.samples import Member, Prompt, prompt_id
from octopus_check.core.data.table import Table
from octopus_check.core.errors import ClaimError
from octopus_check.core.files import Where, absolute
from octopus_check.core.parsing.python_values import takes_python_values
from octopus_check.explore.trials import FOLDER, ClaimData, Findings, check, judged, trial, write_claim, write_new
from octopus_check.session import Session
from octopus_check.stats.members import MemberEffect

Kind = Literal["features", "heads", "neurons"]
SEEN, UNSEEN = "seen_by_attribute", "unseen_by_attribute"
FEWEST_PROMPTS, MOST_SEEN, MOST_UNSEEN = 8, 64, 128
CANDIDATES = 2  # times the number that is shown. A gradient's ranking is rough, so more are patched
VERBS = {"patch": "Patching", "mean": "Mean-ablating", "zero": "Zeroing"}
CLAIMED, CONTROLS, MOST_COLUMNS = 3, 19, 40


@dataclass
class Attribution(Findings):
    effects: list[MemberEffect] = field(default_factory=list)  # of real edits, the largest first
    estimates: dict[Member, float] = field(default_factory=dict)  # by the gradient, for each that was confirmed
    by_position: dict[int, dict[int, float]] = field(default_factory=dict)  # by block, then token from the end


@takes_python_values
def attribute(
    session: Session,
    study: Where,
    prompts: Sequence[str],
    *,
    over: Kind | None = None,
    metric: str | None = None,
    positions: Any = "all",
    mean_of: Sequence[str] = (),
    top: int = 10,
) -> Attribution:
    """Rank parts by their effect on half of some prompts, and write a claim on the other half in `study`/discovered."""
    session.refresh()
    folder = absolute(study)
    sets = session.define_sweep(folder, {"generate": False, "prompts": list(prompts)}).prompts
    seen, unseen = _halves([prompt for own in sets.values() for prompt in session.prompts(own)])
    edit: ClaimData = {"mode": "patch" if any(map(has_source, seen + unseen)) else "zero", "positions": positions}
    edit |= {"mode": "mean", "mean_of": list(mean_of)} if mean_of else {}
    kind = over or ("features" if session.study(folder).setup.has_sae else "heads")
    metric = metric or ("answer_margin" if all(prompt.foils for prompt in seen + unseen) else "answer_logprob")
    scan = Scan(session, folder, seen, kind, metric, edit)
    scan.verify(list(prompts))

    estimates, by_position = scan.screened(CANDIDATES * top)
    effects = scan.confirmed(list(estimates))[:top]
    name = " and ".join(prompts)
    found = Attribution(title=f"The {kind} that matter on {name}", effects=effects, estimates=estimates)
    found.by_position = {
        block: dict(zip(range(-len(row), 0), row.tolist(), strict=True)) for block, row in enumerate(by_position)
    }
    found.headline = f"{VERBS[edit['mode']]} each on {len(seen)} of the prompts, with {len(unseen)} others kept unseen."
    found.tables, found.details = [_ranking(found, scan)], [_map(by_position, scan)]
    if chosen := _chosen(effects):
        found.claims.append(_write_claim(scan, name, unseen, chosen))
    return found


def _halves(prompts: Sequence[Prompt]) -> tuple[list[Prompt], list[Prompt]]:
    """By hash. A pair and its mirror image stay together, and no unseen prompt has been seen as a source."""

    def texts(prompt: Prompt) -> list[str]:
        return sorted(map(unit_id, [prompt, source_of(prompt)] if has_source(prompt) else [prompt]))

    ordered = sorted((each for each in prompts if not each.rewording), key=lambda each: (texts(each), each.id))
    seen = ordered[: min(len(ordered) // 2, MOST_SEEN)]
    known = {text for prompt in seen for text in texts(prompt)}
    unseen = [prompt for prompt in ordered if unit_id(prompt) not in known][:MOST_UNSEEN]
    if min(len(seen), len(unseen)) < FEWEST_PROMPTS:
        raise ClaimError(
            f"the set leaves {len(seen)} prompts to rank on and {len(unseen)} unseen ones to judge on. "
            f"Each half needs {FEWEST_PROMPTS}, and 30 or more show much more"
        )
    return seen, unseen


@dataclass
class Scan:
    """One edit, on the prompts that may be seen."""

    session: Session
    folder: Path
    prompts: list[Prompt]
    kind: Kind
    metric: str
    edit: ClaimData

    def __post_init__(self) -> None:
        self._sets = {SEEN: list(map(written_prompt, self.prompts))}

    def verify(self, sets: list[str]) -> None:
        """On the sets as they were written, so that an error names its row, also among the unseen prompts."""
        sweep = self.session.define_sweep(self.folder, self.sweep(sets, **self._everything))
        if not self.session.is_measurable(sweep, "answer_logprob"):
            raise ClaimError("each prompt needs an `answer`, whose gradient the parts are screened by")
        self.session.samples(sweep)
        self.edit |= sweep.spec.model_dump(mode="json", include={"positions"})  # as a claim file should have them

    def sweep(self, prompts: str | list[str], **what: Any) -> ClaimData:
        return {"generate": False, **what, **(self.edit if what else {}), "prompts": prompts}

    @property
    def _everything(self) -> ClaimData:
        return {"all_features": True} if self.kind == "features" else {"components": self.kind}

    def each_of(self, members: Sequence[Member]) -> ClaimData:
        return {"each_feature" if self.kind == "features" else "each_component": list(members)}

    def _gradients(self, **what: Any) -> Attributions:
        sweep = self.session.define_sweep(self.folder, self.sweep(SEEN, **what), prompts=self._sets)
        against_foils = self.metric != "answer_logprob" and all(prompt.foils for prompt in self.prompts)
        return self.session.attributions(sweep, against_foils=against_foils)

    def screened(self, count: int) -> tuple[dict[Member, float], NDArray[np.float32]]:
        """The parts with the largest estimates, and a map [blocks, tokens]. For features, that is the stream's."""
        by_unit, by_position = self._gradients(**self._everything)
        estimates: dict[Member, float] = {}
        for place in np.argsort(-np.abs(by_unit), axis=None, kind="stable")[:count].tolist():
            block, unit = divmod(place, by_unit.shape[1])
            if estimate := float(by_unit[block, unit]):
                estimates[unit if self.kind == "features" else Component(block, self.kind, unit).name] = estimate
        if not estimates:
            raise ClaimError(f"the edit changes none of the {self.kind} at these positions")
        return estimates, self._gradients(
            components="resid_pre"
        ).by_position if self.kind == "features" else by_position

    def confirmed(self, members: Sequence[Member]) -> list[MemberEffect]:
        """The effect of really replacing each alone."""
        sweeps = {"clean": self.sweep(SEEN), "each": self.sweep(SEEN, **self.each_of(members))}
        keys = {"metric": self.metric, "of": "each", "over": "clean", "allow_incoherent": "Every effect is listed."}
        document = {"claim": "Each part's effect", "prompts": self._sets, "sweeps": sweeps}
        claim = trial(
            self.session,
            self.folder,
            "attribute",
            document | {"checks": [check("exceeds", "effect", **keys, share_of_features=0.5)]},
        )
        [result] = judged(self.session, [claim]).values()
        return sorted(result.by_member.members if result.by_member else [], key=lambda each: -abs(each.estimate or 0))

    def usual_tokens(self, count: int) -> list[str]:
        """For each of the last so many positions, its token if most prompts agree on it."""
        sweep = self.session.define_sweep(self.folder, self.sweep(SEEN), prompts=self._sets)
        samples = [sample for own in self.session.samples(sweep).values() for sample in own]
        pieces = self.session.tokens(sweep, [prompt_id(sample.prompt) for sample in samples])
        prompts = [pieces[prompt_id(each.prompt)][: each.encoded.prompt_length] for each in samples if each.encoded]
        commonest = (
            Counter(own[at] for own in prompts if -at <= len(own)).most_common(1)[0] for at in range(-count, 0)
        )
        return [token if 2 * times > len(prompts) else "…" for token, times in commonest]


def _signed(value: float | None) -> str:
    return "unknown" if value is None else f"{value:+.3g}"


def _ranking(found: Attribution, scan: Scan) -> Table:
    rows = [
        [
            str(rank),
            str(each.member),
            _signed(each.estimate),
            f"{_signed(each.low)} to {_signed(each.high)}",
            _signed(found.estimates[each.member]),
        ]
        for rank, each in enumerate(found.effects, 1)
    ]
    return Table(
        title=f"Effect on {scan.metric}",
        rows=[["rank", scan.kind.removesuffix("s"), "effect", "limits", "by gradient"], *rows],
        note=f"Each effect is of really replacing that part alone. Gradients chose {len(found.estimates)} "
        "to try, and can miss others. The 95% limits are one-sided, and do not allow for picking the largest.",
    )


def _map(by_position: NDArray[np.float32], scan: Scan) -> Table:
    edited = np.flatnonzero(by_position.any(0))[-MOST_COLUMNS:]
    values, count = by_position[:, edited], by_position.shape[1]
    tokens = scan.usual_tokens(count)
    what = "the residual stream before each block" if scan.kind == "features" else f"all the {scan.kind} of each block"
    return Table(
        title="By layer and position",
        rows=[
            ["block", *(f"{tokens[at].strip()} ({at - count})" for at in edited)],
            *(
                [str(block), *(f"{round(value, 2) + 0:.2f}" for value in row.tolist())]
                for block, row in enumerate(values)
            ),
        ],
        shades=(values / (np.abs(values).max(initial=0) or 1)).round(2).tolist(),
        note=f"The estimated effect of replacing {what} at one token, by the gradient alone. Tokens count from each "
        "prompt's end, and are named where most prompts agree.",
    )


def _chosen(effects: Sequence[MemberEffect]) -> list[MemberEffect]:
    """The strongest that clearly lower the metric, or if none does, that clearly raise it."""
    lowering = [each for each in effects if each.high is not None and each.high < 0]
    return (lowering or [each for each in effects if each.low is not None and each.low > 0])[:CLAIMED]


def _write_claim(scan: Scan, name: str, unseen: Sequence[Prompt], chosen: Sequence[MemberEffect]) -> Path:
    """It is written before it is judged, so its verdict may be any."""
    members, lowers = [each.member for each in chosen], (chosen[0].estimate or 0) < 0
    stem = f"{scan.kind}_on_{re.sub(r'[^A-Za-z0-9]+', '_', name)[:60]}"

    def ordered(title: str, higher: str, lower: str, **keys: Any) -> ClaimData:
        of, over = (higher, lower) if lowers else (lower, higher)
        return check("exceeds", title, metric=scan.metric, of={"sweep": of}, over={"sweep": over}, **keys)

    sweeps = {
        "clean": scan.sweep(UNSEEN),
        "together": scan.sweep(UNSEEN, **{"features" if scan.kind == "features" else "components": members}),
        "each": scan.sweep(UNSEEN, **scan.each_of(members)),
        "random": {"generate": False, "random_components": CONTROLS, "match": "together", "prompts": UNSEEN},
    }
    margin = float(f"{abs(chosen[0].estimate or 0) / 2:.2g}")
    checks = [ordered(f"by more than {margin:g} together", "clean", "together", by=margin)]
    checks += [ordered("most of them alone too", "clean", "each", share_of_features="50%")] * (len(members) > 1)
    # Random features are mostly silent on a task's prompts, so beating them would say nothing.
    checks += [ordered("more than random ones", "random", "together")] * (scan.kind != "features")
    rows = "".join(json.dumps(_as_row(prompt), ensure_ascii=False) + "\n" for prompt in unseen)
    verb, templates = VERBS[scan.edit["mode"]], [prompt.template for prompt in unseen]
    # The file holds plain prompts, so the sentence must say what the remark on a template would.
    fillings = "fillings of " + " and ".join(f'"{each}"' for each in sorted(set(filter(None, templates))))
    scope = fillings if all(templates) else f"prompts like those of {name}"
    parts = f"{scan.kind if members[1:] else scan.kind.removesuffix('s')} {', '.join(map(str, members))}"
    document = {
        "claim": f"{verb} {parts} {'lowers' if lowers else 'raises'} {scan.metric} on {scope}",
        "prompts": {UNSEEN: {"file": write_new(scan.folder / FOLDER, stem, rows, ".jsonl").name}},
        "sweeps": sweeps,
    }
    origin = f"Found on other prompts of {name!r}. These checks are judged on prompts that the search did not see."
    return write_claim(scan.session, scan.folder, stem, document, checks, origin)


def _as_row(prompt: Prompt) -> ClaimData:
    """In a file, each field is a column."""
    written = written_prompt(prompt)
    assert isinstance(written, dict)
    return dict(written.pop("fields", {})) | written
