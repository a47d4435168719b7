"""The recurrent cells against torch's modules, attention over the source, and the log of the gradient."""

import pytest
import torch
from helpers import QUIET, STORED, TINY, assert_same_with_gradients, bits_of, random_ids, tiny_model, weights
from torch import nn
from torch.testing import assert_close

import cipherseq
from cipherseq.errors import CipherseqError
from cipherseq.inference.inspection import attention_map, gradient_reach
from cipherseq.kernels import fuse
from cipherseq.nn.recurrent import DeepRNN
from cipherseq.nn.source_attention import SourceAttention
from cipherseq.runs import records
from cipherseq.train import run

SHORT = [*QUIET, *TINY["lstm"], "recipe.batch_size=4", "data.test_size=2", "data.validation_size=2"]


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("cell", ["rnn", "gru", "lstm"])
def test_each_cell_equals_torchs_on_ragged_rows(cell, fused):
    ours, theirs = DeepRNN(5, 7, 2, 0.0, cell), getattr(nn, cell.upper())(5, 7, 2, batch_first=True)
    theirs.load_state_dict(
        {f"{name[:-1]}{i}": value for i, layer in enumerate(ours.layers) for name, value in layer.state_dict().items()}
    )
    x, lengths = torch.randn(4, 7, 5, requires_grad=True), torch.tensor([3, 6, 1, 3])
    assert_same_with_gradients((fuse(ours) if fused else ours)(x)[0], theirs(x)[0], (x,))
    for read in (ours.read, *([ours.read_packed] if fused else [])):
        packed, final = theirs(nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))
        padded = nn.utils.rnn.pad_packed_sequence(packed, batch_first=True, total_length=7)[0]
        final = torch.stack(final if cell == "lstm" else [final]).transpose(1, 2)
        outputs, state = read(x, lengths)
        assert_same_with_gradients(
            *(torch.cat([a.flatten(), b.flatten()]) for a, b in ((outputs, torch.stack(state)), (padded, final))), (x,)
        )


@torch.no_grad()
def test_a_bidirectional_encoder_equals_torchs():
    model, source = tiny_model("lstm-attends"), random_ids([6])
    theirs = nn.LSTM(8, 12, batch_first=True, bidirectional=True)
    theirs.load_state_dict(
        model.backward_encoder.layers[0].state_dict()
        | {f"{name}_reverse": value for name, value in model.encoder.layers[0].state_dict().items()}
    )
    source[0, -1] = source[0, 0]  # ours leaves the markers in place, so they must be alike to compare
    expected = theirs(model.source_embedding(source))[0].unflatten(-1, (2, 12)).sum(-2)
    assert_close(model.encode(source)[1][1][:, 1:-1], expected[:, 1:-1])


@torch.no_grad()
def test_attention_equals_its_formula_one_query_at_a_time():
    attention, hidden, states = SourceAttention(4), torch.randn(1, 3, 4), torch.randn(1, 5, 4)
    mixed = attention(hidden, attention.read(states, torch.tensor([[True] * 3 + [False] * 2])))
    for query, found in zip(hidden[0], mixed[0], strict=True):
        shares = torch.stack([query @ attention.key.weight @ state / 2 for state in states[0, :3]]).softmax(0)
        assert_close(found, attention.output(torch.cat([query, shares @ states[0, :3]])).tanh())


def test_an_attending_run_has_a_map_to_draw_and_an_unknown_cell_is_refused(corpus, tmp_path):
    folder = run([*corpus, *SHORT, "trainer.max_steps=1", "model.attends=true", "model.cell=rnn"], tmp_path / "run")
    drawn = attention_map(cipherseq.load(folder), bits_of("bead"))
    assert drawn.weights.shape == (1, len(drawn.queries), 6) and len(drawn.keys) == 6
    with pytest.raises(CipherseqError, match="model.cell must be lstm, gru or rnn"):
        run([*corpus, *SHORT, "model.cell=GRU"], tmp_path / "other")


def test_the_gradients_reach_is_the_size_of_the_jacobian_at_each_token():
    predictor, line = cipherseq.load(STORED / "lstm"), bits_of("bead c")
    opening, *middle, end = predictor.tokenizers.source_ids(predictor.parse([line])[0])
    embedded = predictor.model.source_embedding(torch.tensor([opening, *reversed(middle), end]))
    jacobian = torch.autograd.functional.jacobian(lambda x: predictor.model.encoder(x[None])[0][0, -1], embedded)
    expected = [float(jacobian[:, -1 - back].norm()) for back in range(len(embedded))]
    assert gradient_reach(predictor, line).tolist() == pytest.approx(expected, rel=1e-3)


def test_the_logged_norm_is_the_length_of_a_plain_step_and_the_share_counts_the_clipped(corpus, tmp_path):
    sgd = [*corpus, *SHORT, "recipe/optimizer=sgd", "recipe.optimizer.weight_decay=0", "recipe/schedule=halving"]
    sgd += ["recipe.optimizer.lr=1", "trainer.max_steps=4", "trainer.val_check_interval=1", "score_test=none"]

    def curves(name, *extra):
        return records.read_curves(run([*sgd, *extra], tmp_path / name) / records.CURVES)

    free = curves(
        "free", "trainer.gradient_clip_val=null", "trainer.log_every_n_steps=1", "callbacks.checkpoint.keep_last=2"
    )
    before, after = map(weights, records.kept_checkpoints(tmp_path / "free"))
    moved = torch.cat([(after[name] - before[name]).flatten() for name in after]).norm()
    assert free[-1]["train/gradient_norm"] == pytest.approx(float(moved), rel=1e-3)
    assert {point["train/clipped_share"] for point in free} == {0}
    norms = sorted(point["train/gradient_norm"] for point in free)
    limit = (norms[-1] + norms[-2]) / 2
    assert curves("clipped", f"trainer.gradient_clip_val={limit}")[-1]["train/clipped_share"] == 0.25
