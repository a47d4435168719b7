"""The kinds of task. Each is one class, which the rest of the package asks instead of telling the kinds apart."""

from cipherseq.config.components import instantiate
from cipherseq.config.schema import Recipe
from cipherseq.errors import require
from cipherseq.tasks.cipher import Cipher
from cipherseq.tasks.language import RunningText
from cipherseq.tasks.pairs import Task
from cipherseq.tasks.scored import ScoredSymbols
from cipherseq.tasks.unknown_keys import UnknownKeys

__all__ = ["Task", "task_for"]


def task_for(recipe: Recipe, source_format: str = "text", scored: str | None = None) -> Task:
    """The recipe chooses it, or else the corpus does. Until that is read, a cipher passes for pairs of text."""
    if recipe.task:
        task = instantiate(recipe.task, recipe)
        require(isinstance(task, Task), "recipe.task._target_ must name a subclass of cipherseq.tasks.Task.")
        return task
    if recipe.running_text:
        return RunningText(recipe)
    if recipe.keys:
        return UnknownKeys(recipe)
    if scored:
        return ScoredSymbols(recipe)
    return Task(recipe) if source_format == "text" else Cipher(recipe)
