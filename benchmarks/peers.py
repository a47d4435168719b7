"""The decoding peers at the reference shape. Each maps (source [B, S], beam) to one list of ids a row."""

from collections.abc import Callable
from typing import Any

import ctranslate2
import torch
import transformers
from torch import Tensor

from benchmarks.harness import FEEDFORWARD, HEADS, LAYERS, SOURCE_IDS, SOURCE_LENGTH, TARGET_IDS, TARGET_LENGTH, WIDTH
from cipherseq.markers import BOS, EOS, PAD, UNK

Decoder = Callable[[Tensor, int], list[list[int]]]


def copy_weights(spec: Any, *layers: Any) -> None:
    """Several layers are stacked, as CTranslate2 fuses projections."""
    names = ("gamma", "beta") if hasattr(spec, "gamma") else ("weight", "bias")
    for theirs, ours in zip(names, ("weight", "bias"), strict=True):
        setattr(spec, theirs, torch.cat([getattr(layer, ours) for layer in layers]).detach().numpy())


def save_for_ctranslate2(model: Any, folder: str) -> None:
    """Our own weights, so that its output also checks ours."""
    layers = len(model.encoder.blocks), len(model.decoder.blocks)
    heads = model.encoder.positional.width // model.encoder.positional.head_width
    spec = ctranslate2.specs.TransformerSpec.from_config(layers, heads, activation=ctranslate2.specs.Activation.GELU)
    spec.encoder.embeddings[0].weight = model.source_embedding.weight.detach().numpy()
    spec.decoder.embeddings.weight = model.target_embedding.weight.detach().numpy()
    copy_weights(spec.decoder.projection, model.head)
    for theirs, ours in ((spec.encoder, model.encoder), (spec.decoder, model.decoder)):
        theirs.position_encodings.encodings = ours.positional.add(torch.zeros(()), torch.arange(1024)).numpy()
        copy_weights(theirs.layer_norm, ours.norm)
        for layer, block in zip(theirs.layer, ours.blocks, strict=True):
            own = block.self_attention
            copy_weights(layer.self_attention.layer_norm, block.self_norm)
            copy_weights(layer.self_attention.linear[0], own.query, own.key, own.value)
            copy_weights(layer.self_attention.linear[1], own.output)
            if ours is model.decoder:
                cross = block.cross_attention
                copy_weights(layer.attention.layer_norm, block.cross_norm)
                copy_weights(layer.attention.linear[0], cross.query)
                copy_weights(layer.attention.linear[1], cross.key, cross.value)
                copy_weights(layer.attention.linear[2], cross.output)
            copy_weights(layer.ffn.layer_norm, block.feedforward_norm)
            copy_weights(layer.ffn.linear_0, block.feedforward.expand)
            copy_weights(layer.ffn.linear_1, block.feedforward.contract)
    spec.register_source_vocabulary([str(token) for token in range(len(model.source_advances))])
    spec.register_target_vocabulary([str(token) for token in range(len(model.target_advances))])
    config = spec.config
    config.bos_token = config.decoder_start_token = str(BOS)
    config.eos_token, config.unk_token = str(EOS), str(UNK)
    spec.validate()
    spec.optimize("float32")
    spec.save(folder)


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


def transformers_decoder() -> Decoder:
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
    model = transformers.MarianMTModel(config).eval()
    config.vocab_size = TARGET_IDS  # its beam search reads the output size from here

    @torch.inference_mode()
    def decode(source: Tensor, beam: int) -> list[list[int]]:
        lengths = {"min_new_tokens": TARGET_LENGTH, "max_new_tokens": TARGET_LENGTH}
        return model.generate(source, num_beams=beam, do_sample=False, **lengths)[:, 1:].tolist()

    return decode
