"""The decoding peers at the reference shape. Each maps (source [B, S], beam) to one list of ids a row."""

from collections.abc import Callable

import ctranslate2
import torch
import transformers
from torch import Tensor

from benchmarks.harness import FEEDFORWARD, HEADS, LAYERS, SOURCE_IDS, SOURCE_LENGTH, TARGET_IDS, TARGET_LENGTH, WIDTH
from cipherseq.markers import BOS, EOS, PAD

Decoder = Callable[[Tensor, int], list[list[int]]]


def ctranslate2_decoder(
    folder: str, workers: int, threads: int, lengths: tuple[int, int] = (TARGET_LENGTH, TARGET_LENGTH)
) -> Decoder:
    """`lengths` are the fewest and the most tokens of an output."""
    translator = ctranslate2.Translator(folder, compute_type="float32", inter_threads=workers, intra_threads=threads)

    def decode(source: Tensor, beam: int) -> list[list[int]]:
        results = translator.translate_batch(
            [[str(token) for token in row] for row in source.tolist()],
            max_batch_size=-(-len(source) // workers),
            beam_size=beam,
            max_decoding_length=lengths[1],
            min_decoding_length=lengths[0],
        )
        return [[int(token) for token in result.hypotheses[0]] for result in results]

    return decode


def transformers_decoder(device: str = "cpu", length: int = TARGET_LENGTH) -> Decoder:
    """Marian, with fused attention and its key/value cache. It is post-norm, which is the same arithmetic."""
    sizes = {"layers": LAYERS, "attention_heads": HEADS, "ffn_dim": FEEDFORWARD}
    config = transformers.MarianConfig(
        **{f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()},
        d_model=WIDTH,
        vocab_size=SOURCE_IDS,
        decoder_vocab_size=TARGET_IDS,
        share_encoder_decoder_embeddings=False,
        tie_word_embeddings=False,
        max_position_embeddings=SOURCE_LENGTH,
        pad_token_id=PAD,
        eos_token_id=EOS,
        forced_eos_token_id=None,
        decoder_start_token_id=BOS,
        attn_implementation="sdpa",
    )
    model = transformers.MarianMTModel(config).eval().to(device)
    config.vocab_size = TARGET_IDS  # its beam search reads the output size from here

    @torch.inference_mode()
    def decode(source: Tensor, beam: int) -> list[list[int]]:
        lengths = {"min_new_tokens": length, "max_new_tokens": length}
        return model.generate(source, num_beams=beam, do_sample=False, **lengths)[:, 1:].tolist()

    return decode
