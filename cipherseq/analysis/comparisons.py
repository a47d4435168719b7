"""Configs side by side, with their runs and their verdicts. A study's come from its planner."""

from dataclasses import dataclass, field
from functools import cached_property

from cipherseq.analysis.runs import left_out_if_damaged, read_run, why_left_out
from cipherseq.analysis.variants import Curve, Variant, verdict_on
from cipherseq.store import records
from cipherseq.store.studies import Study
from cipherseq.studies import planner
from cipherseq.studies.verdicts import MARGIN, Verdict, share_of_errors
from cipherseq.studies.wording import sentence


@dataclass(frozen=True)
class Comparison:
    title: str
    variants: list[Variant]  # the base first
    verdicts: list[Verdict]  # on each of the others
    margin: float = MARGIN
    staged: bool = False  # its seeds were added in stages, by a study
    tuning: list[Curve] = field(default_factory=list)  # each config's rates, and their validation bits a character
    notes: list[str] = field(default_factory=list)

    @property
    def judged(self) -> list[tuple[Variant, Verdict]]:
        return list(zip(self.variants[1:], self.verdicts, strict=True))

    @property
    def answers(self) -> list[str]:
        return [sentence(other.label, self.variants[0].label, verdict, self.margin) for other, verdict in self.judged]

    @cached_property
    def on_test_sets(self) -> dict[str, list[Verdict]]:
        """For each further test set, a verdict on each config but the base. They share an error rate of their own."""
        base, *others = self.variants
        names = list(base.runs[0].test_sets) if base.runs else []
        alpha = share_of_errors(max(1, len(names) * len(others)))
        return {name: [verdict_on(other, base, alpha, self.margin, name) for other in others] for name in names}

    @property
    def cut_caveat(self) -> str:
        recipe = self.variants[0].config.recipe
        length = min(filter(None, (recipe.piece_length, recipe.cut_at)), default=None)
        said = f" On {self.corpus}, no input was over {length} bytes, so this says nothing about longer inputs."
        return said if length and self.on_test_sets else ""

    @property
    def corpus(self) -> str:
        """Empty until a run has finished."""
        return next((run.metrics.corpus.name for variant in self.variants for run in variant.runs), "")


def comparison_of(study: Study) -> Comparison:
    design, labels, results = study.design, study.labels, {}
    notes: list[str] = []
    for job in study.jobs():
        with left_out_if_damaged(study.folder_of(job), notes):
            if score := study.result(job):
                results[job] = score
    rates, grid = planner.chosen_rates(design, results), planner.rate_grid(design, results)
    variants = []
    tuning: list[Curve] = []
    for index, (name, config) in enumerate(study.record.configs.items()):
        trials = [job for job in design.trials(grid) if job.config == index and job in results]
        tuning.append(([job.rate for job in trials], [results[job].bits for job in trials]))
        variant = Variant(labels[index], config, name=name, rate=rates[index] if rates else None)
        for job in sorted(results):
            if (job.config, job.rate) == (index, variant.rate) and job.seed != design.tuning_seed:
                if records.is_finished(study.folder_of(job)):
                    with left_out_if_damaged(study.folder_of(job), notes):  # of the tables; its score is whole
                        variant.runs.append(read_run(study.folder_of(job)))
                else:
                    variant.diverged.append(job.seed)
        if rates and trials and variant.rate in (trials[0].rate, trials[-1].rate) and len(grid) == planner.MOST_RATES:
            notes.append(
                f"The best rate of {variant.label} is at the edge of the widest grid, so a better one may exist."
            )
        variants.append(variant)
    for job in planner.next_jobs(design, results):
        if (study.folder_of(job) / records.FAILURE).exists():
            notes.append(why_left_out(study.folder_of(job)))
    title = f"a study of {len(variants)} configs"
    verdicts = planner.verdicts(design, results)
    return Comparison(title, variants, verdicts, design.margin, True, tuning if design.tuned else [], notes)
