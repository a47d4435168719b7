"""Test a model that uses your own component, and compare that component with a built-in one."""

from collections.abc import Sequence
from os import PathLike

from cipherseq.errors import require


def check(
    overrides: Sequence[str], config_dir: str | PathLike[str] | None = None, same_as: str | Sequence[str] = ()
) -> None:
    """Test the model of these overrides for causality, padding and its steps. A failure raises CipherseqError.

    `same_as` is an override that chooses another component in the place of yours. With the same weights, the two must
    then give the same outputs and the same gradients.
    """
    from cipherseq.check.likeness import check_likeness  # torch and Hydra are slow to import
    from cipherseq.config.compose import config_from
    from cipherseq.config.overrides import key_of, overrides_in
    from cipherseq.runs.build import build_model, check_components
    from cipherseq.tokenizers.pair import TokenizerPair

    ours, tokenizers = config_from(overrides, config_dir).model, TokenizerPair.of_bytes()
    if others := [one for text in ([same_as] if isinstance(same_as, str) else same_as) for one in overrides_in(text)]:
        keys = [key_of(one).replace("/", ".") for one in others]
        replaced = (*(f"{key}." for key in keys if key != "model"), *["model._target_."] * ("model" in keys))
        kept = [one for one in overrides if not f"{key_of(one).replace('/', '.')}.".startswith(replaced)]
        theirs = config_from([*kept, *others], config_dir).model
        require(theirs != ours, f"{' '.join(others)} gives the very same model, so there is nothing to compare.")
    check_components(ours, tokenizers)
    if others:
        check_likeness(lambda: build_model(ours, tokenizers), lambda: build_model(theirs, tokenizers), " ".join(others))


def main() -> None:
    from cipherseq.cli import options

    parser = options.command("check", __doc__)
    parser.epilog = f"Example: {parser.prog} model/norm=mine --same-as model/norm=rmsnorm --config-dir my_conf"
    parser.add_argument("overrides", nargs="+", metavar="OVERRIDE", help="as for train")
    parser.add_argument(
        "--same-as", action="append", default=[], metavar="OVERRIDE", help="the component to compare with"
    )
    options.add_config_dir(parser)
    args = parser.parse_args()
    check(args.overrides, args.config_dir, args.same_as)
    print("The model passes the checks of repeatability, causality, padding, terms, steps and length.")
    if args.same_as:
        print(f"With the same weights, its outputs and its gradients are those of {' '.join(args.same_as)}.")
