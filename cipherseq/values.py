"""The kinds of value that a setting can have, and one sentence for a value that does not fit."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, WrapValidator
from pydantic_core import ErrorDetails

from cipherseq.errors import CipherseqError
from cipherseq.limits import MAX_BEAM, MAX_KEY_BYTES


def must_be(wanted: str) -> WrapValidator:
    """Puts `wanted` in the place of pydantic's own words for a type."""

    def validate(value: Any, handler: Callable[[Any], Any]) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(wanted) from None

    return WrapValidator(validate)


Count = Annotated[int, Field(ge=1), must_be("a whole number, 1 or more")]
CountOrNull = Annotated[Count | None, must_be("a whole number, 1 or more, or null")]
Whole = Annotated[int, Field(ge=0, lt=2**63), must_be("a whole number, 0 or more")]
WholeOrNull = Annotated[Whole | None, must_be("a whole number, 0 or more, or null")]
Number = Annotated[int | float, Field(ge=0, lt=math.inf), must_be("a number, 0 or more")]
Positive = Annotated[int | float, Field(gt=0, lt=math.inf), must_be("a number above 0")]
PositiveOrNull = Annotated[Positive | None, must_be("a number above 0, or null")]
Share = Annotated[int | float, Field(ge=0, le=1), must_be("a number from 0 to 1")]
Rate = Annotated[int | float, Field(ge=0, lt=1), must_be("a number from 0 up to, but not, 1")]
Switch = Annotated[bool, must_be("true or false")]
Hex = Annotated[str, Field(pattern="^([0-9a-f]{2})*$")]
TextOrNull = Annotated[str | None, must_be("text or null")]
Beam = Annotated[int, Field(ge=1, le=MAX_BEAM), must_be(f"a whole number from 1 to {MAX_BEAM:,}")]
KeyLength = Annotated[int, Field(ge=1, le=MAX_KEY_BYTES), must_be(f"a whole number from 1 to {MAX_KEY_BYTES}")]
Sizes = Annotated[list[Count], must_be("a list such as [3,4,5]")]
Betas = Annotated[
    list[Annotated[float, Field(ge=0, lt=1)]],
    Field(min_length=2, max_length=2),
    must_be("two numbers below 1, such as [0.9,0.98]"),
]

MODEL_GROUPS = ("stack", "positional", "attention", "norm", "ffn", "residual", "mixer", "patcher")
GROUPS = (*(f"model.{group}" for group in MODEL_GROUPS), "recipe.objective", "recipe.optimizer", "recipe.schedule")


def sentence(error: ErrorDetails) -> str:
    key, value = ".".join(map(str, error["loc"])), error["input"]
    if error["type"] == "missing":
        return f"{key} is missing."
    if error["type"] == "value_error":
        return f"{key} must be {error['ctx']['error']}, not {value!r}."
    if key in GROUPS:
        return f"{key}={value} replaces a component with a string. Use a slash: {key.replace('.', '/')}={value}"
    if error["type"] in ("dict_type", "model_type"):
        return f"{key} must be a table of settings, not {value!r}."
    return f"{key}={value!r} does not fit: {error['msg'].lower()}."


class Checked(BaseModel):
    """Typed data. No value is converted to fit, and unknown keys are kept, so that nothing is lost."""

    model_config = ConfigDict(strict=True, extra="allow", defer_build=True)

    @classmethod
    def parse(cls, data: object, origin: object = None) -> Self:
        """`origin` is the file that the data came from, if there is one."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            cause = sentence(error.errors()[0])
            raise CipherseqError(cause if origin is None else f"{origin} is damaged: {cause}") from error

    def changed(self, **values: Any) -> Self:
        return self.model_copy(update=values)

    def known(self) -> dict[str, Any]:
        """The fields, without any unknown keys."""
        return {name: getattr(self, name) for name in type(self).model_fields}
