"""A config's verdicts in words: one short line, a row of the terminal's table, and remarks for the report."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from cipherseq.study.scores import FAR_OFF
from cipherseq.study.verdicts import ERRATIC, ONLY_IT_LEARNS, ONLY_THE_BASE_LEARNS, Metric, Verdict, headline

SIGNS = {"under": "<", "over": ">"}


def listed(parts: Sequence[object]) -> str:
    *first, last = (f"{part:,}" if isinstance(part, int) else str(part) for part in parts)
    return f"{', '.join(first)} and {last}" if first else last


def ratio_text(ratio: float) -> str:
    return f"{ratio:,.0f}" if 100 <= ratio < 1e6 else f"{ratio:.2f}" if 0.1 <= ratio < 100 else f"{ratio:.2g}"


def percent(ratio: float) -> str:
    """How far it is from 1."""
    share = 100 * abs(1 - ratio)
    return f"{share:,.0f}" if share >= 1 else f"{share:.1g}"


def interval_text(found: Verdict) -> str:
    if found.low and found.high:
        is_fine = not found.on_cost and 0.9 < found.low < found.high < 1.1  # on prose, a hundredth of the loss is much
        return " to ".join(f"{end:.3f}" if is_fine else ratio_text(end) for end in (found.low, found.high))
    if found.low:
        return f"at least {ratio_text(found.low)}"
    return f"at most {ratio_text(found.high)}" if found.high else "no bounds"


def unit_of(metric: Metric) -> str:
    return "loss" if metric == "bits_per_char" else metric


def main_metric(ladders: Sequence[Sequence[Verdict]]) -> Metric:
    return next((found.metric for ladder in ladders for found in ladder if found.on_cost), "bits_per_char")


def figure_text(found: Verdict) -> str:
    assert found.ratio
    size = f"{found.ratio:.3f}" if not found.on_cost and 0.9 < found.ratio < 1.1 else ratio_text(found.ratio)
    return f"{found.side} {size}".lstrip()


def header_in_brief(metric: Metric) -> list[str]:
    beside = [cost.title() for cost in ("steps", "time") if metric not in (cost, "bits_per_char")]
    return ["Config", "At", f"{unit_of(metric).title()} (interval)", *beside, "Verdict"]


def cells_in_brief(found: Verdict, metric: Metric) -> list[str]:
    """Those of a row of the answer's table, after the config's name. All figures are over the base's."""
    unit = "" if found.metric == metric else f"{unit_of(found.metric)} "
    figure = f"{unit}{figure_text(found)} ({interval_text(found)})".removesuffix(" (no bounds)") if found.ratio else ""
    others = {"Steps": found.steps_ratio, "Time": found.time_ratio}
    sign = SIGNS.get(found.side, "")
    beside = [sign + ratio_text(ratio) if (ratio := others[name]) else "" for name in header_in_brief(metric)[3:-1]]
    is_running = found.steps and found.more_seeds and not found.decided
    return [
        f"{found.steps:,}" if found.steps else "",
        figure,
        *beside,
        f"round {found.seeds + 1}" if is_running else found.label,
    ]


def claim(found: Verdict, base: str) -> str:
    """What follows the config's name."""
    at, unit, ratio = f" at {found.steps:,} steps" if found.steps else "", unit_of(found.metric), found.ratio
    if found.on_loss in (ONLY_IT_LEARNS, ONLY_THE_BASE_LEARNS):
        does, other = ("learns", "does not") if found.verdict == "better" else ("fails", "learns it")
        return f"is {found.verdict}: it {does} the task{at}, and {base} {other}"
    if found.on_loss == ERRATIC:
        ahead, behind = ("its", f"those of {base}") if found.verdict == "better" else (f"{base}'s", "its own")
        return f"is {found.verdict} than {base}{at}: most of {ahead} runs end far below all of {behind}"
    if found.withheld or not ratio:
        return f"has no verdict{at}, because {found.withheld or 'its first runs have yet to finish'}"
    if found.seeds == 1:
        return (
            f"was not tested, because one seed says nothing about noise. It had {figure_text(found)} times the {unit}"
        )
    if found.on_cost and found.verdict == "better" and found.high:
        ends = f"{percent(found.high)} to {percent(found.low)}%" if found.low else f"at least {percent(found.high)}%"
        return f"saves {'over ' * found.bound}{percent(ratio)}% of the {unit}{at} ({ends})"
    if found.on_cost and found.verdict == "worse" and found.low and found.high and found.high < 2:
        return f"needs {percent(ratio)}% more {unit}{at} ({percent(found.low)} to {percent(found.high)}%)"
    relation = f"{found.verdict} {'to' if found.verdict == 'equivalent' else 'than'} {base}"
    figure = f"{figure_text(found)} times the {unit} ({interval_text(found)})"
    said = f"is {relation if found.decided else 'unresolved'}{at}: {figure}"
    is_dearer = not found.on_cost and found.arithmetic and not 0.95 < found.arithmetic < 1.05
    return said + (f", with {found.arithmetic:.2f} times the arithmetic a step" if is_dearer else "")


def sentence(config: str, base: str, ladder: Sequence[Verdict]) -> str:
    """About the largest budget that is decided. It names an earlier lead that has gone, and an earlier lag."""
    found = headline(ladder)
    other = next((one for one in reversed(ladder) if one.verdict in {"better", "worse"} - {found.verdict}), None)
    though = f", though it is {other.verdict} at {other.steps:,}" if other else ""
    return f"{config} {claim(found, base)}{though}."


def remarks(config: str, ladder: Sequence[Verdict]) -> Iterator[str]:
    """What holds at several budgets is said once."""
    failed, base_failed = sum(found.failed for found in ladder), sum(found.base_failed for found in ladder)
    if failed or base_failed:
        yield f"{config} failed in {failed} of its runs, and the base in {base_failed}."
    elif far_off := sum(found.far_off for found in ladder):
        yield f"In {far_off} of the seeds of {config}, the ratio of losses was off by a factor of more than {FAR_OFF}."
    budgets = defaultdict(list)
    for found in ladder:
        for remark in remarks_on(found):
            budgets[remark].append(found.steps)
    for remark, steps in budgets.items():
        yield f"{config}{f' at {listed(steps)} steps' if len(steps) < len(ladder) else ''} {remark}."


def remarks_on(found: Verdict) -> Iterator[str]:
    if found.on_loss:
        yield f"is judged on the loss, because {found.on_loss}"
    if found.withheld:
        yield f"has no verdict, because {found.withheld}"
    elif found.more_seeds:
        yield f"is likely to take about {found.more_seeds} more seed{'s' * (found.more_seeds > 1)}"
    elif found.ratio and not found.decided:
        why = f"cannot be called equivalent, because {found.not_equivalent}"
        yield why if found.not_equivalent else "is unlikely to be decided by a few more seeds"
