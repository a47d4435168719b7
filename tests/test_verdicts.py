"""The statistics against scipy and brute force, the planner on made-up runs, and whole simulated studies."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from simulation import CURVES, WORLDS, Trained, World, simulate

from cipherseq.study.curves import Curve
from cipherseq.study.design import BUDGETS, MARGIN, Design, Trial
from cipherseq.study.intervals import LOOKS, Score, levels_of_looks, line_error, trimmed_mean
from cipherseq.study.planner import plan
from cipherseq.study.sentences import sentence
from cipherseq.study.tuning import MOST_RATES
from cipherseq.study.verdicts import Verdict, headline, judge_once

DIVERGED = Score(math.inf)
QUIET = World((1,), noise=0.01, bowl=0.3)


def pairs_of(ours, base):
    return [(Score(a), Score(b)) for a, b in zip(ours, base, strict=True)]


def play(world, score=None, **design):
    """A whole study, with `score(trial)` in place of training. Returns how it stands, and the runs that it took."""
    results = Trained(score or world.score)
    return plan(world.design(**design), results), results


def outcomes(standing):
    return [[found.verdict for found in ladder] for ladder in standing.verdicts]


def said_of(standing):
    return sentence("It", "the base", standing.verdicts[0], MARGIN)


@pytest.mark.parametrize("seeds", [2, 3, 7])
def test_few_seeds_give_the_paired_t_interval_of_the_logarithms(seeds):
    ours, base = np.random.default_rng(seeds).lognormal(size=(2, seeds))
    found = judge_once(pairs_of(ours, base), 0.02)
    expected = np.exp(stats.ttest_rel(np.log(ours), np.log(base)).confidence_interval(0.99))
    assert (found.low, found.high) == pytest.approx(tuple(expected))
    assert found.ratio == pytest.approx(stats.gmean(ours / base))


@pytest.mark.parametrize("seeds", [8, 18, 40])
def test_many_seeds_are_trimmed(seeds):
    values = np.random.default_rng(seeds).standard_t(2, seeds)
    centre, error = trimmed_mean(values)
    assert centre == pytest.approx(stats.trim_mean(values, 1 / 8))
    kept = seeds - 2 * (seeds // 8)
    winsorised = stats.mstats.winsorize(values, (1 / 8, 1 / 8))
    assert error == pytest.approx(math.sqrt(stats.tvar(winsorised) * (seeds - 1) / kept / (kept - 1)))


def test_the_looks_together_spend_the_error_rate():
    levels, looks = levels_of_looks(0.05), np.array(LOOKS)
    sums = np.random.default_rng(0).normal(size=(100_000, LOOKS[-1])).cumsum(1)[:, looks - 1]
    crossed = np.abs(sums) / np.sqrt(looks) > stats.norm.isf(np.array(list(levels.values())) / 2)
    assert crossed.any(1).mean() == pytest.approx(0.05, abs=0.002) and sum(levels.values()) > 0.1


def test_the_error_from_lines_is_how_much_the_ratio_moves_between_test_splits():
    rng, errors, ratios = np.random.default_rng(0), [], []
    for _ in range(400):
        suited = rng.gamma(4, size=(2, 200)) * rng.gamma(4, size=200)  # to each config, whatever its seed
        losses = suited * rng.gamma(2, size=(3, 2, 200))
        errors.append(line_error([(Score(1, list(a)), Score(1, list(b))) for a, b in losses])[0])
        ratios.append(math.log(suited[0].sum() / suited[1].sum()))
    assert np.mean(errors) == pytest.approx(np.std(ratios), rel=0.1)


def test_a_gap_that_rests_on_one_test_line_is_not_a_verdict():
    base = [1.0] * 50
    pairs = [(Score(2 + seed / 100, [51.0 + seed, *base[1:]]), Score(1, base)) for seed in range(5)]
    assert (judge_once(pairs, 0.05).verdict, judge_once(pairs, 0.05).more_seeds) == ("unresolved", None)
    assert judge_once([(Score(a.bits), Score(b.bits)) for a, b in pairs], 0.05).verdict == "worse"


def test_one_budget_gives_better_or_worse_but_never_equivalent():
    noise = np.exp(np.random.default_rng(0).normal(0, 0.01, 8))
    found = [judge_once(pairs_of(ratio * noise, [1] * 8), 0.05).verdict for ratio in (0.5, 2, 0.95, 1)]
    assert found == ["better", "worse", "better", "unresolved"]
    assert judge_once([(DIVERGED, DIVERGED)] * 8, 0.05).withheld == "both diverged in every seed"
    assert judge_once([(DIVERGED, Score(20.0))] * 8, 0.05).verdict == "worse"
    assert judge_once(pairs_of([0] * 5, [1] * 5), 0.05).verdict == "better"
    standing, results = play(QUIET, budgets=(1.0,))
    assert outcomes(standing) == [["unresolved"]] and "Only a study of several budgets" in said_of(standing)
    assert max(trial.seed for trial in results) < 12


def test_the_seeds_that_it_asks_for_are_about_enough():
    pattern = [1.0, 1.6, 1.3, 0.9]
    more = judge_once(pairs_of(pattern, [1] * 4), 0.01).more_seeds

    def with_seeds(count):
        return judge_once(pairs_of((pattern * 50)[:count], [1] * count), 0.01).verdict

    assert with_seeds((4 + more) // 2) == "unresolved" and with_seeds(2 * (4 + more)) == "worse"


@pytest.mark.parametrize("factor", [0.6, 0.9, 1.3, 1.9])
@pytest.mark.parametrize("name", ["steep", "gentle", "bent"])
def test_a_gap_in_loss_is_read_as_the_factor_in_steps(name, factor):
    loss = CURVES[name]
    curve = Curve.through(BUDGETS, [[Score(loss(budget / factor))] * 3 for budget in BUDGETS])
    for index, budget in enumerate(BUDGETS):
        low, centre, high = np.exp(curve.steps_for(index, (math.log(loss(budget / factor) / loss(budget)),) * 3))
        assert low - 1e-4 <= factor <= high + 1e-4 and (name == "bent" or centre == pytest.approx(factor))


@pytest.mark.parametrize("world", [QUIET, replace(QUIET, curve="gentle", noise=0.0004, bowl=0.01)])
def test_the_same_saving_gets_the_same_verdict_on_a_steep_curve_and_a_gentle_one(world):
    standing, _ = play(replace(world, factors=(0.67, 1, 1.5, 0.95), best_rates=(1,) * 4))
    assert outcomes(standing) == [[outcome] * 3 for outcome in ("better", "equivalent", "worse", "better")]
    assert [ladder[1].ratio for ladder in standing.verdicts] == pytest.approx([0.67, 1, 1.5, 0.95], rel=0.02)
    assert "saves 33% of the steps at 400" in said_of(standing).replace(", 33%", " saves 33%")
    assert "so its lead lasts" in said_of(standing)
    assert "a small but clear" in sentence("It", "the base", standing.verdicts[3], MARGIN)


def test_a_lead_that_fades_is_called_that():
    standing, _ = play(QUIET, lambda trial: replace(QUIET, factors=(0.75 if trial.budget < 2 else 1,)).score(trial))
    assert outcomes(standing) == [["better", "better", "equivalent"]] and headline(standing.verdicts[0]).steps == 800
    assert "at 200 and 400 steps and equivalent at 800" in said_of(standing) and "does not last" in said_of(standing)


def test_far_beyond_the_ladder_there_is_only_a_bound():
    standing, _ = play(replace(QUIET, factors=(0.1,)))
    assert [(one.bound, one.ratio, one.low) for one in standing.verdicts[0]] == [
        (True, pytest.approx(ratio), None) for ratio in (0.5, 0.25, 0.125)
    ]
    assert "over 75% of the steps at 400" in said_of(standing)


def test_a_configs_own_steps_count():
    design = replace(QUIET.design(), steps=(400, 800))
    standing = plan(design, Trained(replace(QUIET, factors=(0.75,)).score))
    assert standing.verdicts[0][1].ratio == pytest.approx(1.5, rel=0.02)


@pytest.mark.parametrize("steps, factor", [((1600, 400), 4), ((400, 1600), 0.25)])
def test_a_bound_decides_nothing_that_lies_beyond_it(steps, factor):
    standing = plan(replace(QUIET.design(), steps=steps), Trained(replace(QUIET, factors=(factor,)).score))
    assert any(one.bound for one in standing.verdicts[0]) and not {"better", "worse"} & set(outcomes(standing)[0])
    assert ("over 0.500 times" if factor > 1 else "under 2.00 times") in said_of(standing)


@pytest.mark.parametrize("slope", [0, 0.1])
def test_where_the_loss_does_not_fall_the_verdict_rests_on_it_and_is_never_equivalent(slope):
    flat = replace(QUIET, factors=(1, 1), curve="flat")

    def score(trial):
        return Score(flat.score(trial).bits * trial.budget**slope * (1, 1, 1.5)[trial.config])

    standing, _ = play(flat, score)
    assert outcomes(standing) == [["unresolved"] * 3, ["worse"] * 3]
    assert {found.metric for ladder in standing.verdicts for found in ladder} == {"bits_per_char"}
    assert "rests on the loss, because more steps do not clearly lower" in said_of(standing)


def test_two_configs_that_have_not_learnt_the_task_are_not_equivalent():
    standing, _ = play(QUIET, lambda trial: replace(QUIET.score(trial), unlearnt="has not learnt the task"))
    assert outcomes(standing) == [["unresolved"] * 3] and "the base has not learnt the task" in said_of(standing)


def test_a_config_that_fails_more_often_is_not_equivalent_and_its_failures_are_counted():
    def score(trial):
        return DIVERGED if (trial.config, trial.budget, trial.seed) == (1, 1, 3) else QUIET.score(trial)

    standing, _ = play(QUIET, score)
    assert outcomes(standing) == [["unresolved"] * 3] and [one.failed for one in standing.verdicts[0]] == [0, 1, 0]
    assert "It failed in 1 of" in said_of(standing) and "failed more often than the base" in said_of(standing)


def test_each_budget_is_tuned_from_its_neighbours_rate_and_a_decided_one_gets_no_more_seeds():
    world = replace(QUIET, factors=(0.6, 1), best_rates=(8, 1))
    standing, results = play(world)
    tried = {b: sorted(t.rate for t in results if (t.config, t.budget, t.seed) == (1, b, 1)) for b in BUDGETS}
    assert tried == {0.5: [4, 8, 16], 1: [0.5, 1, 2, 4, 8, 16], 2: [4, 8, 16]}
    later = Counter((trial.config, trial.rate) for trial in results if trial.seed > 1)
    assert later == {(0, 1): 15, (1, 8): 9, (2, 1): 15} and "Its rate is 8, against the base's 1." in said_of(standing)


def test_without_tuning_every_run_has_the_given_rate():
    _, results = play(replace(QUIET, best_rates=(8,)), tuned=False)
    assert {trial.rate for trial in results} == {1} and min(trial.seed for trial in results) == 2


def test_the_grid_ends_and_a_near_tie_goes_to_the_bases_rate():
    standing, _ = play(QUIET, lambda trial: Score(1 / trial.rate))
    assert len(standing.tunings[0][1].scores) == MOST_RATES and standing.tunings[0][1].at_the_edge
    for best, chosen in ((2**0.55, 1), (2**0.9, 2)):
        assert play(replace(QUIET, noise=0, best_rates=(best,)))[0].tunings[1][1].rate == chosen


def test_no_verdict_rests_on_a_rate_that_was_never_measured():
    standing, results = play(QUIET, lambda t: DIVERGED if (t.config, t.seed) == (1, 1) else QUIET.score(t))
    assert outcomes(standing) == [["unresolved"] * 3] and "it diverged at every rate" in said_of(standing)
    assert not standing.wanted and {trial.seed for trial in results} == {1}


def test_a_bad_run_that_trimming_hides_is_named():
    for first, named in ((0.5, False), (0.01, True)):
        found = judge_once(pairs_of([first] + [0.5] * 7, [1] * 8), 0.05)
        assert ("off by a factor" in sentence("a", "b", [replace(found, failed=0)], MARGIN)) == named


@pytest.mark.slow
def test_the_middle_budget_comes_first_and_the_order_in_which_runs_end_changes_nothing():
    world, rng, results = World((0.8, 1), best_rates=(2, 1)), np.random.default_rng(0), {}
    while wanted := list(plan(world.design(), results).wanted):
        trial = wanted[0]
        results[trial] = world.score(trial)
        if trial.budget == 2 and sum(one.budget == 2 for one in results) == 1:
            assert all(ladder[1].decided for ladder in plan(world.design(), results).verdicts)
    in_order, results = plan(world.design(), results).verdicts, {}
    while wanted := list(plan(world.design(), results).wanted):
        results |= {wanted[n]: world.score(wanted[n]) for n in rng.integers(len(wanted), size=2)}
    assert plan(world.design(), results).verdicts == in_order == play(world)[0].verdicts


def test_a_verdict_waits_for_a_whole_stage():
    design = Design((1.0, 1.0), (400, 400), (1.0,), False, 1, MARGIN)
    results = {Trial(config, 1.0, 1.0, seed): Score(1.0 + seed * config % 2) for config in (0, 1) for seed in (2, 3, 4)}
    standing = plan(design, results | {Trial(0, 1.0, 1.0, 5): Score(1.0)})
    assert standing.verdicts[0][0].seeds == 3 and list(standing.wanted) == [Trial(1, 1.0, 1.0, 5)]
    assert headline([Verdict("better", 3), Verdict(seeds=8)]).seeds == 3


@pytest.mark.slow
@pytest.mark.parametrize("name", WORLDS)
def test_false_verdicts_come_in_at_most_one_study_in_twenty(name):
    """Sixty studies can only show a rate that is well above 5%. `python tests/simulation.py 200` measures it."""
    found, allowed = simulate(WORLDS[name], 60), stats.binom.ppf(0.95, 60, 0.05) / 60
    assert found["false"] <= allowed and found["missed"] <= allowed
