"""The statistics against scipy and brute force, the planner on made-up runs, and whole simulated studies."""

import math
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from simulation import CURVES, WORLDS, World, play, simulate

from cipherseq.limits import BUDGETS
from cipherseq.report.paired import judge_once, trimmed_mean
from cipherseq.study.curves import Curve, error_of
from cipherseq.study.design import Trial
from cipherseq.study.fits import Point, fit_cell, points_of
from cipherseq.study.planner import FEWEST_ROUNDS, MOST_ROUNDS, plan
from cipherseq.study.scores import DIVERGED, Score, line_error
from cipherseq.study.sentences import remarks, sentence
from cipherseq.study.verdicts import headline

QUIET = World((1,), noise=0.01, bowl=0.3)


def pairs_of(ours, base):
    return [(Score(a), Score(b)) for a, b in zip(ours, base, strict=True)]


def played(world, score=None, **design):
    return play(replace(world.design(), **design), score or world.score)


def scaled(score, factor):
    return replace(score, bits=score.bits * factor, validation=score.validation * factor)


def outcomes(standing):
    return [[found.verdict for found in ladder] for ladder in standing.verdicts]


def said_of(standing, config=0):
    return sentence("It", "the base", standing.verdicts[config])


def remarks_of(standing):
    return " ".join(remarks("It", standing.verdicts[0]))


def cell_of(doublings, validation, test, tuned=True):
    rows = enumerate(zip(doublings, validation, test, strict=True))
    runs = ((Trial(0, 1, 2.0**x, seed), Score(math.exp(t), None, math.exp(v))) for seed, (x, v, t) in rows)
    return fit_cell(tuple(runs), tuned)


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


def test_the_error_from_lines_is_how_much_the_ratio_moves_between_test_splits():
    rng, errors, ratios = np.random.default_rng(0), [], []
    for _ in range(400):
        suited = rng.gamma(4, size=(2, 200)) * rng.gamma(4, size=200)  # to each config, whatever its seed
        losses = suited * rng.gamma(2, size=(3, 2, 200))
        errors.append(line_error([(Score(1, a), Score(1, b)) for a, b in losses])[0])
        ratios.append(math.log(suited[0].sum() / suited[1].sum()))
    assert np.mean(errors) == pytest.approx(np.std(ratios), rel=0.1)


def test_a_gap_that_rests_on_one_test_line_is_not_a_verdict():
    base = np.ones(50)
    pairs = [(Score(2 + seed / 100, np.r_[51.0 + seed, base[1:]]), Score(1, base)) for seed in range(5)]
    assert (judge_once(pairs, 0.05).verdict, judge_once(pairs, 0.05).more_seeds) == ("unresolved", None)
    assert judge_once([(Score(a.bits), Score(b.bits)) for a, b in pairs], 0.05).verdict == "worse"


def test_one_budget_gives_better_or_worse_but_never_equivalent():
    noise = np.exp(np.random.default_rng(0).normal(0, 0.01, 8))
    found = [judge_once(pairs_of(ratio * noise, [1] * 8), 0.05).verdict for ratio in (0.5, 2, 0.95, 1)]
    assert found == ["better", "worse", "better", "unresolved"]
    assert judge_once([(DIVERGED, DIVERGED)] * 8, 0.05).withheld == "both diverged in every seed"
    assert judge_once([(DIVERGED, Score(20.0))] * 8, 0.05).verdict == "worse"
    assert judge_once(pairs_of([0] * 5, [1] * 5), 0.05).verdict == "better"
    standing, results = played(replace(QUIET, factors=(1, 0.8)), budgets=(1.0,))
    assert outcomes(standing) == [["unresolved"], ["better"]] and len(results) < 3 * MOST_ROUNDS


def test_the_seeds_that_it_asks_for_are_about_enough():
    pattern = [1.0, 1.6, 1.3, 0.9]
    more = judge_once(pairs_of(pattern, [1] * 4), 0.01).more_seeds

    def with_seeds(count):
        return judge_once(pairs_of((pattern * 50)[:count], [1] * count), 0.01).verdict

    assert with_seeds((4 + more) // 2) == "unresolved" and with_seeds(2 * (4 + more)) == "worse"


def test_a_bad_run_that_trimming_hides_is_named():
    for first, named in ((0.5, False), (0.01, True)):
        found = judge_once(pairs_of([first] + [0.5] * 7, [1] * 8), 0.05)
        assert ("off by a factor" in "".join(remarks("a", [replace(found, failed=0)]))) == named


def test_validation_places_the_lowest_point_and_least_squares_give_the_test_loss_there():
    x, noise = np.array([-0.6, 0, 0.6, 0.3, -0.3, 0.3, -0.3]), np.random.default_rng(0).normal(0, 0.05, 7)
    test = 0.2 * (x + 0.2) ** 2 + noise
    fit = cell_of(x, 0.5 * (x - 0.1) ** 2, test).fit
    factors, covariance = np.polyfit(x, test, 2, cov=True)
    at = np.array([0.01, 0.1, 1])
    assert math.log2(fit.rate) == pytest.approx(0.1) and fit.loss == pytest.approx(at @ factors, abs=1e-3)
    assert (fit.noise / fit.worth, fit.freedom) == pytest.approx((at @ covariance @ at, 4), rel=0.02)


def test_without_tuning_the_fit_is_a_mean_and_the_interval_is_welchs():
    ours, base = np.random.default_rng(0).normal(0, [[0.1], [0.2]], (2, 6))
    fits = [cell_of([0] * 6, side, side, tuned=False).fit for side in (ours, base)]
    variance, t = error_of([Point(fit.loss, fit.noise, fit.worth, fit.freedom) for fit in fits], 0.05)
    gap, width = fits[0].loss - fits[1].loss, t * math.sqrt(variance)
    assert (gap - width, gap + width) == pytest.approx(
        stats.ttest_ind(ours, base, equal_var=False).confidence_interval()
    )


@pytest.mark.parametrize("height", [0.4, 3, math.inf])
def test_a_run_on_a_cliff_does_not_bend_the_fit(height):
    x = np.array([-1, 0, 1, 0.33, -0.33, 0.3])
    losses = np.where(x == 1, height, 0.014 * x**2)
    cell = cell_of(x, losses, losses)
    assert (math.log2(cell.fit.rate), cell.fit.loss) == pytest.approx((0, 0), abs=0.02) and cell.fit.noise < 1e-5
    assert not cell.failed and not cell.step_out


def test_no_cell_counts_as_quieter_than_the_median_one():
    spreads = {(0, 1): 0.001, (1, 1): 0.02, (2, 1): 0.03, (0, 2): 0.01, (1, 2): 0.2, (2, 2): 0.3}
    cells = {place: cell_of([0] * 3, *[[-s, 0, s]] * 2, tuned=False) for place, s in spreads.items()}
    points = points_of(cells)
    expected = [math.hypot(0.02, 0.03) / math.sqrt(2)] * 2 + [0.03, 0.2, 0.2, 0.3]
    assert [math.sqrt(point.noise) for point in points.values()] == pytest.approx(expected)
    assert all(2 < point.freedom < 12 for point in points.values())


@pytest.mark.parametrize("factor", [0.6, 0.9, 1.3, 1.9])
@pytest.mark.parametrize("name", ["steep", "gentle", "bent"])
def test_a_gap_in_loss_is_read_as_the_factor_in_steps(name, factor):
    def point(steps):
        return Point(math.log(CURVES[name](steps)), 1e-12, 1, 9)

    for index, budget in enumerate(BUDGETS):
        curve = Curve(BUDGETS, [point(own / factor) for own in BUDGETS], index)
        low, centre, high = np.exp(curve.moves_to(point(budget), 0.05, 0))
        assert low - 1e-4 <= factor <= high + 1e-4 and (name == "bent" or centre == pytest.approx(factor))


@pytest.mark.parametrize("world", [QUIET, replace(QUIET, curve="gentle", noise=0.0004, bowl=0.01)])
def test_the_same_saving_gets_the_same_verdict_on_a_steep_curve_and_a_gentle_one(world):
    standing, results = played(replace(world, factors=(0.67, 1, 1.5, 0.95), best_rates=(1,) * 4))
    assert outcomes(standing) == [[outcome] * 3 for outcome in ("better", "equivalent", "worse", "better")]
    assert [ladder[1].ratio for ladder in standing.verdicts] == pytest.approx([0.67, 1, 1.5, 0.95], rel=0.02)
    assert said_of(standing).startswith("It saves 33% of the steps at 800 steps (")
    assert all(len(said_of(standing, config).split()) < 20 for config in range(4))
    assert Counter(trial[:2] for trial in results)[2, 1] == FEWEST_ROUNDS


@pytest.mark.parametrize(
    "cost, outcome, ratio", [("arithmetic", "worse", 1.5), ("steps", "better", 0.5), ("time", "equivalent", 1)]
)
def test_a_larger_batch_saves_steps_and_no_arithmetic(cost, outcome, ratio):
    world = replace(QUIET, factors=(0.5,))

    def score(trial):
        return replace(world.score(trial), step_gflop=(1, 3)[trial.config], step_seconds=(1, 2)[trial.config])

    found = played(world, score, cost=cost)[0].verdicts[0][2]
    assert (found.metric, found.verdict) == (cost, outcome) and found.low < ratio < found.high
    assert (found.ratio, found.steps_ratio, found.time_ratio) == pytest.approx((ratio, 0.5, 1), rel=0.02)


def test_a_dearer_run_is_not_better_for_its_lower_loss_while_noise_hides_the_slope():
    assert simulate(World((0.5,), "gentle", noise=0.03, bowl=0.014, step_cost=3), 20)["false"] == 0


def test_a_study_that_ran_without_tuning_can_then_be_tuned():
    world = replace(QUIET, best_rates=(2,))
    untuned = {
        Trial(*place, 1.0, seed): world.score(Trial(*place, 1.0, seed))
        for place in played(world)[0].cells
        for seed in range(MOST_ROUNDS)
    }
    assert outcomes(play(world.design(), world.score, untuned)[0]) == [["equivalent"] * 3]


def test_unsteady_times_widen_a_verdict_on_time_and_other_machines_give_none():
    def score(trial):
        return replace(QUIET.score(trial), step_seconds=1 + 0.3 * trial.config * (-1) ** trial.seed)

    assert outcomes(played(QUIET, score, cost="time")[0]) == [["unresolved"] * 3]
    moved, _ = played(QUIET, lambda trial: replace(score(trial), machine=trial.config), cost="time")
    assert {(found.metric, found.verdict, found.time_ratio) for found in moved.verdicts[0]} == {
        ("steps", "equivalent", None)
    }


def test_a_lead_that_fades_is_called_that():
    standing, _ = played(QUIET, lambda trial: replace(QUIET, factors=(0.75 if trial.budget < 2 else 1,)).score(trial))
    assert outcomes(standing) == [["better", "better", "equivalent"]] and headline(standing.verdicts[0]).steps == 800
    assert "equivalent to the base at 800" in said_of(standing) and "though it is better at 400" in said_of(standing)


def test_far_beyond_the_ladder_there_is_only_a_bound():
    standing, _ = played(replace(QUIET, factors=(0.1,)))
    assert [(one.bound, one.ratio, one.low) for one in standing.verdicts[0]] == [
        (True, pytest.approx(ratio), None) for ratio in (0.5, 0.25, 0.125)
    ]
    assert "saves over 88% of the steps at 800" in said_of(standing)


def test_a_configs_own_steps_count():
    standing, _ = played(replace(QUIET, factors=(0.75,)), steps=(400, 800))
    assert standing.verdicts[0][1].ratio == pytest.approx(1.5, rel=0.02)


@pytest.mark.parametrize("steps, factor", [((1600, 400), 4), ((400, 1600), 0.25)])
def test_a_bound_decides_nothing_that_lies_beyond_it(steps, factor):
    standing, _ = played(replace(QUIET, factors=(factor,)), steps=steps)
    assert any(one.bound for one in standing.verdicts[0]) and not {"better", "worse"} & set(outcomes(standing)[0])


@pytest.mark.parametrize("slope", [0, 0.1])
def test_where_the_loss_does_not_fall_the_verdict_rests_on_it_and_is_never_equivalent(slope):
    flat = replace(QUIET, factors=(1, 1), curve="flat")
    standing, _ = played(flat, lambda trial: scaled(flat.score(trial), trial.budget**slope * (1, 1, 1.5)[trial.config]))
    assert outcomes(standing) == [["unresolved"] * 3, ["worse"] * 3]
    assert {found.metric for ladder in standing.verdicts for found in ladder} == {"bits_per_char"}
    assert "judged on the loss, because more steps do not clearly lower" in remarks_of(standing)


def test_two_at_the_floor_get_no_more_runs_and_one_that_learns_is_better_however_unsteadily():
    flat = replace(QUIET, factors=(1, 1), curve="flat")

    def score(trial):
        if trial.config < 2:
            return replace(flat.score(trial), unlearnt="has not learnt the task")
        return replace(scaled(flat.score(trial), (0.2, 0.002, 0.02)[trial.seed % 3]), unlearnt="")

    standing, results = played(flat, score)
    assert outcomes(standing) == [["unresolved"] * 3, ["better"] * 3]
    assert sum(trial.config == 1 for trial in results) == 3 * FEWEST_ROUNDS
    assert "the base has not learnt the task" in remarks_of(standing) and "it learns the task" in said_of(standing, 1)


@pytest.mark.parametrize("unlearnt, outcome", [("", "better"), ("has not learnt the task", "unresolved")])
def test_a_cheaper_step_saves_nothing_at_the_floor(unlearnt, outcome):
    world = replace(QUIET, factors=(1,), step_cost=0.6)
    standing, _ = played(world, lambda trial: replace(world.score(trial), unlearnt=unlearnt))
    assert outcomes(standing) == [[outcome] * 3]


def test_two_configs_that_learn_by_luck_are_rarely_told_apart():
    assert simulate(replace(QUIET, curve="flat", lucky=0.3, tuned=False, budgets=(1.0,)), 200)["false"] <= 0.05


def test_a_config_that_fails_more_often_is_not_equivalent_and_its_failures_are_counted():
    standing, _ = played(QUIET, lambda t: DIVERGED if (t.config, t.budget, t.seed) == (1, 1, 4) else QUIET.score(t))
    assert outcomes(standing) == [["unresolved"] * 3] and [one.failed for one in standing.verdicts[0]] == [0, 1, 0]
    assert "failed in 1 of" in remarks_of(standing) and "failed more often than the base" in remarks_of(standing)


def test_a_config_is_not_judged_by_the_few_runs_that_survive():
    world = replace(QUIET, factors=(0.5,), tuned=False)
    standing, _ = played(world, lambda trial: DIVERGED if trial.config and trial.seed % 3 else world.score(trial))
    assert outcomes(standing) == [["unresolved"] * 3] and "differ too widely" in said_of(standing)


@pytest.mark.parametrize("tuned, outcome", [(True, "unresolved"), (False, "worse")])
def test_a_config_that_always_diverges_is_worse_only_at_a_rate_that_was_given(tuned, outcome):
    standing, _ = played(QUIET, lambda trial: DIVERGED if trial.config else QUIET.score(trial), tuned=tuned)
    assert outcomes(standing) == [[outcome] * 3] and ("diverged at every rate" in said_of(standing)) == tuned


def test_the_rates_open_around_the_start_walk_out_to_the_best_and_then_stay_beside_it():
    standing, results = played(World((1,), noise=0.01, bowl=0.02, best_rates=(8,)))
    for config, doublings in enumerate(([-1, 0, 1, 1 / 3, -1 / 3], [-1, 0, 1, 2, 3, 4])):
        for budget in BUDGETS:
            tried = [math.log2(trial.rate * math.sqrt(budget)) for trial in results if trial[:2] == (config, budget)]
            assert tried[:3] == pytest.approx(doublings[:3], abs=0.01)
            assert tried[3:5] == pytest.approx(doublings[3:5], abs=0.3)
    assert [found.rate for found in standing.verdicts[0]] == pytest.approx([8 / math.sqrt(b) for b in BUDGETS], rel=0.3)
    assert outcomes(standing) == [["equivalent"] * 3]


def test_the_test_losses_choose_no_rate():
    _, honest = played(QUIET)
    _, misled = played(QUIET, lambda trial: replace(QUIET.score(trial), bits=QUIET.score(trial).bits / trial.rate))
    assert {trial for trial in misled if trial.seed <= FEWEST_ROUNDS} == {*honest}


def test_there_is_no_verdict_while_the_best_rate_is_at_an_edge():
    standing, results = played(
        QUIET, lambda trial: scaled(QUIET.score(trial._replace(rate=1)), trial.rate**-trial.config)
    )
    assert outcomes(standing) == [["unresolved"] * 3] and "may lie beyond" in said_of(standing)
    assert max(trial.seed for trial in results) == MOST_ROUNDS


def test_without_tuning_every_run_has_the_given_rate_and_tuned_runs_do_not_count():
    world = replace(QUIET, best_rates=(8,))
    _, tuned = played(world)
    standing, results = play(replace(world.design(), tuned=False), world.score, tuned)
    assert {trial.rate for trial in results.keys() - tuned.keys()} == {1}
    assert {trial.rate for cell in standing.cells.values() for trial, _ in cell.runs} == {1}


def test_a_comparison_ends_on_width_and_not_when_it_is_first_significant():
    world, results, early = World((0.8,), noise=0.13), {}, []
    while (standing := plan(world.design(), results)).wanted:
        early += [found for found in standing.verdicts[0] if found.more_seeds and (found.high or 1) < 1]
        results |= {trial: world.score(trial) for trial in standing.wanted}
    assert any(found.seeds >= FEWEST_ROUNDS for found in early) and not any(found.decided for found in early)
    assert outcomes(standing) == [["better"] * 3] and not any(found.more_seeds for found in standing.verdicts[0])


def test_a_comparison_that_cannot_get_narrow_ends_early():
    standing, results = played(World((1,), noise=0.5, bowl=1))
    assert outcomes(standing) == [["unresolved"] * 3] and len(results) < 6 * 8


def test_the_order_in_which_runs_end_changes_nothing():
    world, rng, results = World((0.8, 1), best_rates=(2, 1)), random.Random(0), {}
    while wanted := plan(world.design(), results).wanted:
        results |= dict.fromkeys(wanted) | {(trial := rng.choice(wanted)): world.score(trial)}
    standing, in_order = played(world)
    assert plan(world.design(), results).verdicts == standing.verdicts and results.keys() == in_order.keys()


def test_one_more_config_trains_little_but_itself():
    world = replace(WORLDS["Equal configs on a gentle curve"], factors=(1,) * 9, best_rates=(1,) * 9)
    _, before = played(replace(world, factors=(1,) * 8))
    standing, after = play(world.design(), world.score, before)
    added = Counter(trial.config == 9 for trial in after.keys() - before.keys())
    assert outcomes(standing)[-1] == ["equivalent"] * 2 and added[False] <= 4 and 10 <= added[True] <= 16


def test_a_new_run_refits_only_its_own_cell():
    world = replace(QUIET, factors=(1,) * 59, best_rates=(1,) * 59)
    results = {trial: world.score(trial) for trial in plan(world.design(), {}).wanted}
    (trial, *_), fits = plan(world.design(), results).wanted, fit_cell.cache_info().misses
    plan(world.design(), results | {trial: world.score(trial)})
    assert fit_cell.cache_info().misses == fits + 1


@pytest.mark.slow
@pytest.mark.parametrize("name", WORLDS)
def test_false_verdicts_come_in_at_most_one_study_in_twenty(name):
    """Sixty studies can only show a rate that is well above 5%. `python tests/simulation.py 1000` measures it."""
    assert simulate(WORLDS[name], 60)["false"] <= stats.binom.ppf(0.95, 60, 0.05) / 60
