"""From the runs that have finished to the verdicts and the runs that should come next. It reads no clock and no file.

Each comparison is replayed from its start, and sees only the runs that it has asked for. So the outcome does not depend
on the order in which runs end, or on what else the folder holds.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from cipherseq.study.curves import Curve
from cipherseq.study.design import Design, Results, Trial
from cipherseq.study.intervals import ERROR_RATE, LOOKS, levels_of_looks, log_ratio
from cipherseq.study.tuning import Tuning, tune
from cipherseq.study.verdicts import FAR_OFF, Evidence, Rivals, Ruler, Verdict, judge

PATIENCE = 8  # seeds, after which a comparison that more seeds cannot decide is given up
ROUGH_SLOPE = 0.3  # an error of this share of a slope is worth more seeds at the neighbouring budget

Urgency = tuple[int, int]  # the stage of the ladder, and the seed within it


@dataclass(frozen=True)
class Standing:
    tunings: list[dict[float, Tuning]]  # of each config, by budget
    verdicts: list[list[Verdict]]  # on each config but the base, at each budget
    counted: set[Trial]  # the runs that the verdicts rest on, at the chosen rates
    wanted: dict[Trial, Urgency]  # the most urgent first; none at all once the study is over


@dataclass(frozen=True)
class MoreRuns:
    """One more look at a budget, or one more seed for a rate that lost in tuning there."""

    budget: float
    rival: tuple[int, float] | None = None  # the config, and the rate


@dataclass
class Replay:
    """One config against the base."""

    config: int
    design: Design
    results: Results
    tunings: list[dict[float, Tuning]]
    seeds: dict[float, int] = field(default_factory=dict)  # at each budget that has been reached
    retries: Counter[MoreRuns] = field(default_factory=Counter)  # the further seeds of each rival
    evidence: dict[float, Evidence] = field(default_factory=dict)
    curves: list[Curve] = field(default_factory=list)  # the config's and the base's, through those budgets
    settled: set[float] = field(default_factory=set)  # the budgets that need no runs, until any gets more seeds

    @property
    def alpha(self) -> float:
        return ERROR_RATE / ((len(self.design.rates) - 1) * len(self.design.budgets))

    @property
    def order(self) -> list[float]:
        return [budget for budget in self.design.outwards if not self.is_hopeless(budget)]

    def run(self) -> tuple[int, list[Trial]]:
        """Goes as far as the results allow. Returns the stage that it has reached, and the runs that it waits for."""
        order = self.order
        for stage in range(len(order)):
            # The first verdict needs a slope, and so the next budget too.
            unopened = [budget for budget in order[: max(2, stage + 1)] if budget not in self.seeds]
            requests = list(map(MoreRuns, unopened))
            while requests := requests or self.requests(order[: stage + 1]):
                if not all(self.rate(side, one.budget) for one in requests for side in (self.config, 0)):
                    return stage, []
                if missing := [trial for one in requests for trial in self.trials(one) if trial not in self.results]:
                    return stage, missing
                while requests:
                    self.grant(requests.pop())
        return len(order), []

    def is_hopeless(self, budget: float) -> bool:
        return any(self.tunings[side][budget].hopeless for side in (self.config, 0))

    def rate(self, side: int, budget: float) -> float:
        return self.tunings[side][budget].rate or 0.0

    def trial(self, side: int, budget: float, number: int, rate: float | None = None) -> Trial:
        return Trial(side, budget, rate or self.rate(side, budget), self.design.tuning_seed + 1 + number)

    def paired(self, budget: float, seeds: int) -> list[Trial]:
        return [self.trial(side, budget, number) for number in range(seeds) for side in (0, self.config)]

    def next_look(self, budget: float) -> int:
        return next(look for look in LOOKS if look > self.seeds.get(budget, 0))

    def trials(self, request: MoreRuns) -> list[Trial]:
        if request.rival:
            return [self.trial(request.rival[0], request.budget, self.retries[request], request.rival[1])]
        return self.paired(request.budget, self.next_look(request.budget))

    def grant(self, request: MoreRuns) -> None:
        budget = request.budget
        if request.rival:
            self.retries[request] += 1
        else:
            self.seeds[budget] = self.next_look(budget)
        runs = [self.results[trial] for trial in self.paired(budget, self.seeds[budget])]
        ours, base = (self.tunings[side][budget].scores.get(self.rate(side, budget)) for side in (self.config, 0))
        self.evidence[budget] = Evidence(
            list(zip(runs[1::2], runs[::2], strict=True)),
            (self.rivals(self.config, budget), self.rivals(0, budget)),
            (ours, base) if ours and base else None,
        )
        if not request.rival:
            self.curves, self.settled = [self.curve(0), self.curve(1)], set()

    def rivals(self, side: int, budget: float) -> Rivals:
        """A rival's later seeds are scored on the test split. They can widen an interval, and never change a rate."""
        scores, chosen, found = self.tunings[side][budget].scores, self.rate(side, budget), {}
        for rate in [rate for rate in scores if rate != chosen]:
            later = range(self.retries[MoreRuns(budget, (side, rate))])
            pairs = [[self.results[self.trial(side, budget, n, one)] for one in (rate, chosen)] for n in later]
            found[rate] = [log_ratio(*pair) for pair in [[scores[rate], scores[chosen]], *pairs]]
        return found

    def curve(self, side: int) -> Curve:
        """Side 0 is the config's, and 1 the base's."""
        budgets = sorted(self.seeds)
        return Curve.through(budgets, [[pair[side] for pair in self.evidence[budget].pairs] for budget in budgets])

    def deciding_segments(self, budget: float) -> list[tuple[Curve, int]]:
        """The config's, in the direction of the base's loss, and the one by which the base reached that loss."""
        if len(self.seeds) < 2 or self.config in self.design.only_longer:
            return []
        (ours, base), index = self.curves, sorted(self.seeds).index(budget)
        return [(ours, ours.beside(index, self.evidence[budget].gap.centre > 0)), (base, base.beside(index, False))]

    def ruler(self, budget: float) -> Ruler:
        plain = Ruler(tuned=self.design.tuned)
        if self.config in self.design.only_longer:
            return replace(plain, on_loss="the two differ only in their steps")
        if not (segments := self.deciding_segments(budget)):
            return plain
        if any(curve.segments[index].trend != "falls" for curve, index in segments):
            return replace(plain, on_loss="more steps do not clearly lower the loss")
        offset = math.log(self.design.steps[self.config] / self.design.steps[0])
        return replace(plain, curve=segments[0][0], index=sorted(self.seeds).index(budget), offset=offset)

    def verdict(self, budget: float, forecast: bool) -> Verdict:
        """With a `forecast`, an unresolved one says how many more seeds it would take."""
        if self.is_hopeless(budget):
            who = "the base" if self.tunings[0][budget].hopeless else "it"
            found = Verdict(withheld=f"{who} diverged at every rate that was tried")
        elif budget not in self.seeds:
            found = Verdict(more_seeds=LOOKS[0])
        else:
            levels = levels_of_looks(self.alpha)
            looks = levels if forecast else {self.seeds[budget]: levels[self.seeds[budget]]}
            less_reliable = sum(one.failed[0] - one.failed[1] for one in self.evidence.values()) > 0
            found = judge(
                self.evidence[budget], self.alpha, looks, self.ruler(budget), self.design.margin, less_reliable
            )
        rate, base_rate = (self.tunings[side][budget].rate for side in (self.config, 0))
        return replace(found, steps=self.design.steps_of(0, budget), rate=rate, base_rate=base_rate)

    def requests(self, budgets: Sequence[float]) -> list[MoreRuns]:
        """For the first of these budgets that can use more runs."""
        for budget in budgets:
            if budget not in self.settled and (request := self.request_at(budget)):
                return [request]
            self.settled.add(budget)
        return []

    def request_at(self, budget: float) -> MoreRuns | None:
        """Runs go to whichever of seeds, tuning and slope widens the interval most."""
        evidence, found, seeds = self.evidence[budget], self.verdict(budget, forecast=False), self.seeds[budget]
        if found.withheld:
            return None
        doubts: dict[MoreRuns, float] = {}
        for side, config in enumerate((self.config, 0)):
            for rate, (_, doubt) in evidence.regrets(side).items():
                request, gaps = MoreRuns(budget, (config, rate)), evidence.rivals[side][rate]
                is_next = rate / self.rate(config, budget) in (0.5, 2)
                if is_next and len(gaps) == 1 and gaps[0] >= math.log(FAR_OFF):
                    return request  # the run may have failed by chance, at the better rate
                if self.retries[request] < seeds:
                    doubts[request] = doubt
        for curve, index in self.deciding_segments(budget):
            segment, scarcer = curve.segments[index], min(curve.budgets[index : index + 2], key=self.seeds.__getitem__)
            if segment.trend == "unclear" and self.seeds[scarcer] < PATIENCE:
                return MoreRuns(scarcer)
            rough = segment.trend != "flat" and segment.error > ROUGH_SLOPE * abs(segment.fall)
            if rough and not found.decided and self.seeds[scarcer] < seeds:
                return MoreRuns(scarcer)
        if found.decided or seeds == LOOKS[-1]:
            return None
        by_seeds = evidence.gap.by_seeds(levels_of_looks(self.alpha)[seeds])
        if doubts and max(doubts.values()) > by_seeds:
            return max(doubts, key=doubts.__getitem__)
        return None if seeds >= PATIENCE and self.is_futile(budget, found, by_seeds) else MoreRuns(budget)

    def is_futile(self, budget: float, found: Verdict, by_seeds: float) -> bool:
        """More seeds would hardly narrow the interval, or the two are close and yet cannot be called equivalent."""
        low, _, high = self.evidence[budget].interval(self.alpha, levels_of_looks(self.alpha).__getitem__)
        if found.metric == "steps" and found.low and found.high:
            close = found.not_equivalent and max(1 / found.low, found.high) < 1 + self.design.margin
        else:
            close = max(-low, high) < math.log1p(self.design.margin)
        return bool(close) or by_seeds <= (high - low) / 6


def in_order(wanted: Iterable[tuple[Urgency, Trial]]) -> dict[Trial, Urgency]:
    found: dict[Trial, Urgency] = {}
    for urgency, trial in sorted(wanted):
        found.setdefault(trial, urgency)
    return found


def plan(design: Design, results: Results) -> Standing:
    tunings = tune(design, results)
    stages: Mapping[float, int] = {budget: stage if stage > 1 else 0 for stage, budget in enumerate(design.outwards)}
    wanted: list[tuple[Urgency, Trial]] = []
    for own in tunings:
        for budget, tuning in own.items():
            wanted += [((stages[budget], 0), trial) for trial in tuning.wanted]
    verdicts, counted = [], set()
    for config in range(1, len(design.rates)):
        replay = Replay(config, design, results, tunings)
        stage, missing = replay.run()
        wanted += [((stage, trial.seed), trial) for trial in missing]
        for budget in design.budgets:
            counted.update(replay.paired(budget, replay.seeds.get(budget, 0)))
            if replay.rate(config, budget) and replay.rate(0, budget):  # a free core can start on the first look
                first = [trial for trial in replay.paired(budget, LOOKS[0]) if trial not in results]
                wanted += [((stages[budget], trial.seed), trial) for trial in first]
        goes_on = stage < len(replay.order)
        verdicts.append([replay.verdict(budget, forecast=goes_on) for budget in design.budgets])
    return Standing(tunings, verdicts, counted, in_order(wanted))
