"""The statistics against scipy, the planner on made-up runs, and the error rates of whole simulated studies."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from cipherseq.study.planner import LOOKS, MOST_RATES, Design, Trial, chosen_rates, next_trials, verdicts
from cipherseq.study.verdicts import Score, judge, line_error, sentence, trimmed_mean

DIVERGED = Score(math.inf)


def pairs_of(ours, base):
    return [(Score(a), Score(b)) for a, b in zip(ours, base, strict=True)]


def play(design, score):
    """A whole study, with `score(trial)` in place of training."""
    results = {}
    while trials := next_trials(design, results):
        results |= {trial: score(trial) for trial in trials}
    return results


@pytest.mark.parametrize("seeds", [2, 3, 7])
def test_few_seeds_give_the_paired_t_interval_of_the_logarithms(seeds):
    ours, base = np.random.default_rng(seeds).lognormal(size=(2, seeds))
    found = judge(pairs_of(ours, base), 0.02)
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
        errors.append(line_error([(Score(1, list(a)), Score(1, list(b))) for a, b in losses])[0])
        ratios.append(math.log(suited[0].sum() / suited[1].sum()))
    assert np.mean(errors) == pytest.approx(np.std(ratios), rel=0.1)


def test_a_gap_that_rests_on_one_test_line_is_not_a_verdict():
    base = [1.0] * 50
    pairs = [(Score(2 + seed / 100, [51.0 + seed, *base[1:]]), Score(1, base)) for seed in range(5)]
    assert (judge(pairs, 0.05).verdict, judge(pairs, 0.05).more_seeds) == ("unresolved", None)
    assert judge([(Score(a.bits), Score(b.bits)) for a, b in pairs], 0.05).verdict == "worse"


def test_the_four_verdicts():
    noise = np.exp(np.random.default_rng(0).normal(0, 0.01, 5))
    outcomes = [judge(pairs_of(ratio * noise, [1] * 5), 0.05).verdict for ratio in (0.5, 2, 0.95, 1.1)]
    assert outcomes == ["better", "worse", "equivalent", "worse"]
    assert judge(pairs_of(0.95 * noise, [1] * 5), 0.05, margin=0.02).verdict == "better"
    early = judge(pairs_of([1] * 3, [1] * 3), 0.05)
    assert (early.verdict, early.more_seeds) == ("unresolved", 2)
    assert judge([(DIVERGED, DIVERGED)] * 8, 0.05).verdict == "unresolved"
    assert judge([(DIVERGED, Score(20.0))] * 8, 0.05).verdict == "worse"
    assert judge(pairs_of([0] * 5, [1] * 5), 0.05).verdict == "better"


def test_the_seeds_that_it_asks_for_are_about_enough():
    pattern = [1.0, 1.6, 1.3, 0.9]
    more = judge(pairs_of(pattern, [1] * 4), 0.01).more_seeds

    def with_seeds(count):
        return judge(pairs_of((pattern * 50)[:count], [1] * count), 0.01).verdict

    assert with_seeds((4 + more) // 2) == "unresolved" and with_seeds(2 * (4 + more)) == "worse"


def bowl(best_rates, levels):
    return lambda trial: Score(levels[trial.config] * (1 + math.log2(trial.rate / best_rates[trial.config]) ** 2))


def test_the_grid_widens_for_all_and_tuning_seeds_count_for_nothing():
    design = Design((1.0, 1.0, 1.0), True, 7, 0.1)
    results = play(design, bowl([1, 8, 0.5], [1, 0.5, 1]))
    tried = [
        sorted(trial.rate for trial in results if trial.seed == 7 and trial.config == config) for config in range(3)
    ]
    assert tried == [[0.25, 0.5, 1, 2, 4, 8, 16]] * 3 and chosen_rates(design, results) == [1, 8, 0.5]
    assert [(found.verdict, found.seeds) for found in verdicts(design, results)] == [("better", 3), ("equivalent", 5)]
    later = Counter((trial.config, trial.rate) for trial in results if trial.seed > 7)
    assert later == {(0, 1): 5, (1, 8): 3, (2, 0.5): 5}  # seeds go only to what is still open


def test_the_grid_ends_and_a_near_tie_goes_to_the_bases_rate():
    design = Design((1.0, 1.0), True, 1, 0.1)
    results = play(design, lambda trial: Score(1 / trial.rate))
    assert len({trial.rate for trial in results}) == MOST_RATES
    results = play(design, lambda trial: DIVERGED if trial.rate > 0.3 else Score(1 / trial.rate))
    assert chosen_rates(design, results) == [0.25, 0.25]
    assert chosen_rates(design, play(design, bowl([1, 2**0.52], [1, 1]))) == [1, 1]


def test_the_base_gives_way_to_the_others_in_a_near_tie():
    design = Design((1.0, 1.0, 1.0), True, 1, 0.1)
    assert chosen_rates(design, play(design, bowl([2**0.48, 2, 2], [1, 1, 1]))) == [2, 2, 2]
    assert chosen_rates(design, play(design, bowl([2**0.3, 2, 2], [1, 1, 1]))) == [1, 2, 2]


def test_a_config_that_always_diverges_takes_neither_the_whole_grid_nor_all_the_seeds():
    design = Design((1.0, 1.0), True, 1, 0.1)
    results = play(design, lambda trial: DIVERGED if trial.config else bowl([8], [1])(trial))
    assert chosen_rates(design, results)[0] == 8
    results = play(design, lambda trial: DIVERGED)
    assert max(trial.seed for trial in results) == 1 + LOOKS[0]
    assert "both diverged" in sentence("a", "b", *verdicts(design, results), 0.1)


def test_a_bad_run_that_trimming_hides_is_named():
    assert "off by" not in sentence("a", "b", judge(pairs_of([1] * 8, [1] * 8), 0.05), 0.1)
    said = sentence("a", "b", judge(pairs_of([100] + [1] * 7, [1] * 8), 0.05), 0.1)
    assert "is equivalent" in said and "but in 1 of those seeds the ratio was off" in said


def test_the_plan_does_not_depend_on_the_order_in_which_runs_end():
    design, rng = Design((1.0, 1.0, 1.0), True, 1, 0.1), np.random.default_rng(0)

    def score(trial):
        noise = np.random.default_rng([trial.config, trial.seed]).lognormal(0, 0.1)
        return Score(noise * bowl([1, 2, 1], [1, 0.7, 1.3])(trial).bits)

    results = {}
    while trials := next_trials(design, results):
        trial = trials[rng.integers(len(trials))]
        results[trial] = score(trial)
    assert results == play(design, score)


def test_a_verdict_waits_for_a_whole_stage():
    design = Design((1.0, 1.0), False, 1, 0.1)
    results = {Trial(config, 1.0, seed): Score(1.0) for config in (0, 1) for seed in (2, 3, 4, 5)}
    (found,) = verdicts(design, results)
    assert (found.verdict, found.seeds) == ("unresolved", 3)
    assert next_trials(design, results) == [Trial(0, 1.0, 6), Trial(1, 1.0, 6)]


def simulated_studies(ratio, spread, skewed_base, failures, count=300):
    """Four comparisons, each taken through every stage. One run in 1 / `failures` diverges or ends ten times worse.

    `ratio` is the true one, of the trimmed geometric means of runs that do not fail.
    """
    rng, design, seeds = np.random.default_rng(0), Design((1.0,) * 5, False, 0, 0.1), LOOKS[-1]

    def noise(*shape):
        logs = spread * rng.exponential(size=(5, *shape))
        if not skewed_base:
            logs[0] = 0.3 * spread * rng.normal(size=shape)
        return logs

    many = noise(200_000)
    offset = math.log(ratio) - stats.trim_mean(many[1] - many[0], 1 / 8)
    for _ in range(count):
        bits = 0.03 * np.exp(noise(seeds) + rng.normal(0, 0.3, seeds) + [[0], *[[offset]] * 4])
        bits *= rng.choice([1, 10, math.inf], bits.shape, p=[1 - failures, failures / 2, failures / 2])
        results = {
            Trial(c, 1.0, s + 1): Score(value) for c, row in enumerate(bits.tolist()) for s, value in enumerate(row)
        }
        yield {found.verdict for found in verdicts(design, results)}


@pytest.mark.slow
@pytest.mark.parametrize("spread, skewed_base", [(0.05, True), (0.4, True), (0.1, False), (0.4, False)])
def test_false_verdicts_come_in_at_most_one_study_in_twenty(spread, skewed_base):
    same = list(simulated_studies(1, spread, skewed_base, 0.04, 1000 if (spread, skewed_base) == (0.4, False) else 300))
    assert np.mean([bool(found & {"better", "worse"}) for found in same]) <= 0.05
    for edge in (1.1, 1 / 1.1):
        assert np.mean(["equivalent" in found for found in simulated_studies(edge, spread, skewed_base, 0.04)]) <= 0.05


def test_true_verdicts_are_reached():
    assert all(found == {"equivalent"} for found in simulated_studies(1, 0.05, True, 0.04, 20))
    assert all(found == {"better"} for found in simulated_studies(0.7, 0.2, True, 0.04, 20))
