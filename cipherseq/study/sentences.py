"""A config's verdicts in words: what it saves at each budget, whether that lasts, and what a step of it costs."""

from collections.abc import Iterator, Sequence

from cipherseq.study.verdicts import FAR_OFF, Verdict

RELATIONS = {"better": "better than", "worse": "worse than", "equivalent": "equivalent to"}


def listed(parts: Sequence[object]) -> str:
    *first, last = (f"{part:,}" if isinstance(part, int) else str(part) for part in parts)
    return f"{', '.join(first)}{',' if len(first) > 1 else ''} and {last}" if first else last


def ratio_text(ratio: float) -> str:
    return f"{ratio:,.0f}" if 100 <= ratio < 1e6 else f"{ratio:#.3g}"


def percent(ratio: float) -> str:
    """How far it is from 1."""
    share = 100 * abs(1 - ratio)
    return f"{share:.0f}" if share >= 1 else f"{share:.1g}"


def interval_text(found: Verdict) -> str:
    if found.low and found.high:
        return f"{ratio_text(found.low)} to {ratio_text(found.high)}"
    if found.low:
        return f"at least {ratio_text(found.low)}"
    return f"at most {ratio_text(found.high)}" if found.high else "no bounds"


def figure(found: Verdict, at: str, margin: float) -> tuple[str, str]:
    """What follows "it" for one budget: a verb, and the rest."""
    ratio, low, high, seeds = found.ratio, found.low, found.high, f"{found.seeds} seeds"
    if ratio is None:
        return "has", f"no figure{at}" if found.withheld else f"yet to be measured{at}"
    if found.metric == "bits_per_char":
        return "needs", f"{ratio_text(ratio)} times as many bits a character{at} ({interval_text(found)}, {seeds})"
    small = "a small but clear " if low and high and max(1 / low, high) < 1 + margin else ""
    if found.verdict == "better" and high:
        ends = f"{percent(high)} to {percent(low)}%" if low else f"at least {percent(high)}%"
        return "saves", f"{'over ' if found.bound else small}{percent(ratio)}% of the steps{at} ({ends}, {seeds})"
    if found.verdict == "worse" and low and high and high < 2:
        return "needs", f"{small}{percent(ratio)}% more steps{at} ({percent(low)} to {percent(high)}%, {seeds})"
    if found.verdict == "equivalent":
        return "saves", f"nothing clear{at} ({interval_text(found)} times the steps, {seeds})"
    size = f"{found.side} {ratio_text(ratio)}".lstrip()
    return "needs", f"{size} times the steps{at} ({interval_text(found)}, {seeds})"


def opening(config: str, base: str, ladder: Sequence[Verdict], margin: float) -> str:
    budgets: dict[str, list[int | None]] = {}
    for found in ladder:
        budgets.setdefault(found.verdict, []).append(found.steps)
    within = {"equivalent": f", within {100 * margin:g}%"}
    decided = [outcome for outcome in budgets if outcome in RELATIONS]
    if not decided:
        return f"{config} against {base} is unresolved"
    first, *others = [*decided, *budgets.keys() - RELATIONS.keys()]
    said = f"{config} is {RELATIONS[first]} {base}"
    if not others:
        return said + within.get(first, "")
    return listed([f"{said} at {listed(budgets[first])} steps", *(f"{o} at {listed(budgets[o])}" for o in others)])


def lasting(ladder: Sequence[Verdict]) -> str:
    """A lead has shrunk only if the intervals do not overlap."""
    *earlier, last = ladder
    leads = [found for found in earlier if found.verdict == "better"]
    shrinks = any(one.metric == last.metric and one.high and last.low and one.high < last.low for one in leads)
    if leads and last.verdict == "better":
        return ", so its lead shrinks but lasts" if shrinks else ", so its lead lasts"
    if shrinks and last.decided:
        return ", so its lead does not last"
    return ", so its lead shrinks" if shrinks else ""


def step_cost(found: Verdict) -> Iterator[str]:
    """A time is called another than the base's only if its interval says so."""
    parts = [f"{found.arithmetic:.2f} times the arithmetic"] if found.arithmetic else []
    if found.step_cost and found.step_cost_low and found.step_cost_high:
        ends = f"{found.step_cost_low:.2f} to {found.step_cost_high:.2f}"
        unclear = found.step_cost_low <= 1 <= found.step_cost_high
        parts.append(
            f"no clear difference in time ({ends} times)"
            if unclear
            else f"{found.step_cost:.2f} times the time ({ends})"
        )
    if parts:
        yield f"A step has {listed(parts)}."


def remarks(ladder: Sequence[Verdict]) -> Iterator[str]:
    def where(some: Sequence[Verdict]) -> str:
        return f" at {listed([found.steps for found in some])} steps" if len(some) < len(ladder) else ""

    def by_reason(reasons: Sequence[str | None]) -> Iterator[tuple[str, str]]:
        for reason in dict.fromkeys(filter(None, reasons)):
            yield where([found for found, own in zip(ladder, reasons, strict=True) if own == reason]), reason

    yield from step_cost(max(ladder, key=lambda found: (bool(found.arithmetic), found.seeds)))
    rates = [(found.rate, found.base_rate) for found in ladder]
    apart = [f"{a:g}, against the base's {b:g}" if a and b and a != b else None for a, b in rates]
    if said := [f"{at} is {reason}" for at, reason in by_reason(apart)]:
        yield f"Its rate{', and'.join(said)}."
    failed, base_failed = sum(found.failed for found in ladder), sum(found.base_failed for found in ladder)
    if failed or base_failed:
        yield f"It failed in {failed} of {sum(found.seeds for found in ladder)} runs, and the base in {base_failed}."
    elif far_off := sum(found.far_off for found in ladder):
        yield f"In {far_off} of the seeds, the ratio of losses was off by a factor of more than {FAR_OFF}."
    for at, reason in by_reason([found.on_loss for found in ladder]):
        yield f"The verdict{at} rests on the loss, because {reason}."
    for at, reason in by_reason([found.withheld for found in ladder]):
        yield f"There is no verdict{at}, because {reason}."
    undecided = [found for found in ladder if found.ratio and not found.decided]
    for at, reason in by_reason([found.not_equivalent if found in undecided else None for found in ladder]):
        yield f"It cannot be called equivalent{at}, because {reason}."
    if hopeful := [found for found in undecided if found.more_seeds]:
        more = max(found.more_seeds or 0 for found in hopeful)
        yield f"About {more} more seed{'s' if more > 1 else ''} would decide it{where(hopeful)}."
    if stuck := [found for found in undecided if not found.more_seeds and not found.not_equivalent]:
        yield f"More seeds alone are unlikely to decide it{where(stuck)}."
        if all(found.metric == "bits_per_char" and not found.on_loss for found in stuck):
            yield "Only a study of several budgets can call two configs equivalent."


def sentence(config: str, base: str, ladder: Sequence[Verdict], margin: float) -> str:
    """`ladder` has a verdict for each budget, the smallest first."""
    if all(found.ratio is None for found in ladder):
        reason = next((found.withheld for found in ladder if found.withheld), "its first seeds have yet to finish")
        return f"{config} against {base} is unresolved, because {reason}."
    if ladder[0].seeds == 1 and ladder[0].ratio:
        return (
            f"{config} was not tested against {base}, because one seed says nothing about noise. "
            f"In that seed it needs {ratio_text(ladder[0].ratio)} times as many bits a character."
        )
    figures = [figure(found, f" at {found.steps:,}" if len(ladder) > 1 else "", margin) for found in ladder]
    one_verb = len({verb for verb, _ in figures}) == 1
    parts = [rest if one_verb and index else f"{verb} {rest}" for index, (verb, rest) in enumerate(figures)]
    said = f"{opening(config, base, ladder, margin)}: it {listed(parts)}{lasting(ladder)}."
    return " ".join([said, *remarks(ladder)])
