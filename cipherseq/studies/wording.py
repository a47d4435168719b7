"""A verdict in plain words."""

from cipherseq.studies.verdicts import FAR_OFF, Verdict


def figure(ratio: float) -> str:
    return f"{ratio:,.0f}" if 100 <= ratio < 1e6 else f"{ratio:#.3g}"


def sentence(config: str, base: str, found: Verdict, margin: float) -> str:
    if found.withheld:
        return f"{config} against {base} is unresolved, because {found.withheld}."
    if found.ratio is None:
        return f"{config} against {base} is unresolved: its first {found.more_seeds} seeds have yet to finish."
    needs = f"it needs {figure(found.ratio)} times as many bits a character"
    if found.low is None or found.high is None:
        return (
            f"{config} was not tested against {base}, because one seed says nothing about noise. In that seed {needs}."
        )
    evidence = f"{needs} ({figure(found.low)} to {figure(found.high)}, {found.seeds} seeds)"
    if found.far_off:
        evidence += f", but in {found.far_off} of those seeds the ratio was off by a factor of more than {FAR_OFF}"
    if found.verdict == "equivalent":
        return f"{config} is equivalent to {base}, within {100 * margin:g}%: {evidence}."
    if found.verdict != "unresolved":
        return f"{config} is {found.verdict} than {base}: {evidence}."
    advice = "More seeds alone are unlikely to decide it: try more test lines or a wider margin."
    if found.more_seeds:
        advice = f"About {found.more_seeds} more seed{'s' * (found.more_seeds > 1)} would decide it."
    return f"{config} against {base} is unresolved: {evidence}. {advice}"
