"""A check as the search for regions sees it. Each trial is a claim in memory, and a batch of them is run together."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from octopus_check.claims.claim import Claim, ClaimCheck
from octopus_check.claims.rounds import LAST_LOOK
from octopus_check.core import limits
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.closed import Invalid
from octopus_check.evidence.needs import Need
from octopus_check.evidence.rules.broken_text import broken_arms
from octopus_check.evidence.steering.placing import Misplaced
from octopus_check.evidence.store import Store
from octopus_check.evidence.view import View
from octopus_check.explore.challenging.groups import Member, Split
from octopus_check.explore.challenging.perturbations import Perturbation
from octopus_check.explore.challenging.rewriting import Rewriter, Rewriting
from octopus_check.explore.trials import ClaimData
from octopus_check.run.results import Result
from octopus_check.session import Session
from octopus_check.stats.search.guide import Case
from octopus_check.stats.search.regions import Region, Trial

Price = dict[object, int]  # tokens, by cell
EXPLORING, REHEARSING, SHRINKING = 0.3, 0.5, 0.9  # the share of the budget that may be gone after each
SEARCH_SAMPLES = 2  # a cell. More prompts tell more than more samples
CONFIRMING_SAMPLES = 48  # an arm, at the least
MOST_CONFIRMING, MOST_BESIDE = 96, 32  # prompts of the region; those of a comparison's other side in a search
FRESH_SEED = 1000  # is added to every seed


class Budget:
    def __init__(self, store: Store, tokens: int) -> None:
        self.store, self.tokens, self.spent = store, tokens, 0
        self._paid: Price = {}

    def price(self, needs: Iterable[Need]) -> Price:
        """The most tokens that each cell generates, or those that it reads."""
        price: Price = {}
        for need in needs:
            source = self.store.source(need.sweep)
            price |= {source.key(point): source.cost(point, need.size) for point in need.points}
        return price

    def owed(self, price: Price) -> int:
        """Trials share cells, such as an unsteered one at every dose."""
        return sum(max(tokens - self._paid.get(cell, 0), 0) for cell, tokens in price.items())

    def left(self, share: float = 1.0) -> int:
        return int(share * self.tokens) - self.spent

    def pay(self, price: Price, share: float = 1.0) -> bool:
        """If that keeps all that has been spent within this share of the budget."""
        if (owed := self.owed(price)) > self.left(share):
            return False
        self.spent += owed
        self._paid |= {cell: max(tokens, self._paid.get(cell, 0)) for cell, tokens in price.items()}
        return True


def _all_needs(view: View, alpha: float) -> list[Need]:
    return view.needs() + view.search_needs(alpha)


class Confirmation(NamedTuple):
    document: ClaimData
    claim: Claim
    result: Result
    prompts: int


class ChallengedCheck:
    def __init__(
        self,
        session: Session,
        claim_check: ClaimCheck,
        split: Split,
        axes: Sequence[Sequence[Perturbation]],
        tokens: int,
    ) -> None:
        self.session, self.claim_check, self.split, self.axes = session, claim_check, split, axes
        self.store = session.guiding_store()
        self.rewriter, self.budget = Rewriter(claim_check), Budget(self.store, tokens)
        self.confirmations: dict[Region, Confirmation] = {}
        self.errors: list[str] = []
        self._claims = 0

    def change(self, settings: Case) -> Perturbation:
        chosen = (axis[choice - 1] for axis, choice in zip(self.axes, settings, strict=True) if choice)
        return reduce(Perturbation.together_with, chosen, Perturbation())

    def words(self, region: Region) -> str:
        words = [self.split.groups[region.group].words, *self.change(region.settings).words]
        return ", ".join(filter(None, words)) or "as it is written"

    # Trials

    def _document(self, members: Sequence[Member], beside: Sequence[Member], settings: Case, fresh: bool) -> ClaimData:
        """A side of a comparison that has none of the members takes its prompts from `beside`."""
        prompts = {}
        for side in self.rewriter.set_names:
            own, others = ([each.prompt for each in pool if side in each.sides] for pool in (members, beside))
            prompts[side] = own or others[: MOST_CONFIRMING if fresh else MOST_BESIDE]
        if not fresh:
            return self.rewriter.document(Rewriting(prompts, self.change(settings), (1, SEARCH_SAMPLES), 0))
        confirms_itself = self.claim_check.check.judges_each_prompt
        samples = 1 if confirms_itself else math.ceil(CONFIRMING_SAMPLES / len(members)), limits.SWEEP_SAMPLES
        return self.rewriter.document(Rewriting(prompts, self.change(settings), samples, FRESH_SEED))

    def _view(self, document: ClaimData) -> View:
        self._claims += 1
        claim = self.session.define_claim(
            self.claim_check.claim.file.path.parent / f"(challenge {self._claims})", document
        )
        return View(self.store, claim.checks[0], LAST_LOOK)

    def _search_view(self, trial: Trial) -> View:
        members = [self.split.explored[number] for number in trial.prompts]
        return self._view(self._document(members, self.split.explored, trial.settings, fresh=False))

    def samples_in(self, trial: Trial) -> int:
        """How many completions it generates."""
        needs = self._search_view(trial).needs()
        return sum({(need.sweep, point): need.size or 0 for need in needs for point in need.points}.values())

    # The search

    def explore(self, trials: Sequence[Trial]) -> list[float]:
        return self._excesses(trials, EXPLORING)

    def rehearse(self, trials: Sequence[Trial]) -> list[float]:
        return self._excesses(trials, SHRINKING if self.confirmations else REHEARSING)

    def _excesses(self, trials: Sequence[Trial], share: float) -> list[float]:
        views: list[View | None] = []
        for view in map(self._search_view, trials):
            if (price := self._price(view.needs)) is not None and not self.budget.pay(price, share):
                break
            views.append(None if price is None else view)
        for view in filter(None, views):
            view.choose_doses()
        self.store.fetch([need for view in filter(None, views) for need in view.needs()])
        return [self._excess(view) if view else -math.inf for view in views]

    def _price(self, needs: Callable[[], list[Need]]) -> Price | None:
        """None for a trial that cannot be run, as where a rewording leaves a prompt longer than its source."""
        try:
            return self.budget.price(needs())
        except Misplaced as error:
            self.errors.append(str(error))
            return None

    def _excess(self, view: View) -> float:
        """A trial can fail on its own, as where a rewording leaves a judge without an answer."""
        try:
            check = view.claim_check.check
            return -math.inf if broken_arms(view) else -check.statement(view).slack()
        except (ClaimError, Invalid) as error:
            self.errors.append(str(error))
            return -math.inf

    # Confirming

    def confirm(self, regions: Sequence[Region], alpha: float) -> list[bool]:
        """The first round leaves as much for shrinking as each of its regions gets."""
        allowance = self.budget.left() // (len(regions) + (not self.confirmations))
        sized = {region: self._within(region, allowance, alpha) for region in regions}
        trials = {region: each for region, each in sized.items() if each}
        results = self.session.judge([view.claim_check for _, view, _ in trials.values()], advise=False)
        for (region, (document, view, prompts)), result in zip(trials.items(), results, strict=True):
            self.confirmations[region] = Confirmation(document, view.claim, result, prompts)
        return [region in trials and self.confirmations[region].result.verdict == "refuted" for region in regions]

    def _within(self, region: Region, allowance: int, alpha: float) -> tuple[ClaimData, View, int] | None:
        """The region's trial on as many of its held-out prompts as the allowance pays for."""
        members = self.split.groups[region.group].held_out
        is_about_these = self.claim_check.check.unit == "sample"
        count = len(members) if is_about_these else min(len(members), MOST_CONFIRMING)
        while count:
            document = self._document(members[:count], self.split.held_out, region.settings, fresh=True)
            document["claim"] = f"{self.claim_check.claim.document.claim}, also {self.words(region)}"
            document["checks"][0][self.claim_check.check.key] |= {"confidence": 1 - alpha}
            view = self._view(document)
            if (price := self._price(partial(_all_needs, view, alpha))) is None:
                return None
            if (owed := self.budget.owed(price)) <= allowance and self.budget.pay(price):
                return document, view, count
            count = 0 if is_about_these else min(count - 1, count * allowance // owed)
        return None
