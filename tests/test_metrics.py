import math

import pytest
import sacrebleu
from helpers import made_up_lines
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from cipherseq.cipher import to_bits, xor
from cipherseq.data.builtin import builtin_paragraphs
from cipherseq.metrics.summary import TEXT_METRICS, caveats_on
from cipherseq.metrics.text import BLEU, BitsPerCharacter, baselines, recover_key, score_text, spaces_baseline
from cipherseq.metrics.words import mean_word_ranks

REFERENCES = made_up_lines(30, letters="abC", words=(6, 12))
PREDICTIONS = [line.replace("ab", "b", 2).replace(" C ", ", ") for line in REFERENCES]


def test_bleu_chrf_and_rouge_equal_their_reference_implementations():
    scores = score_text(PREDICTIONS, REFERENCES)
    assert 5 < scores["bleu"] < 95 and scores.keys() == TEXT_METRICS.keys()
    assert scores["bleu"] == pytest.approx(sacrebleu.corpus_bleu(PREDICTIONS, [REFERENCES]).score)
    assert scores["chrf"] == pytest.approx(sacrebleu.corpus_chrf(PREDICTIONS, [REFERENCES]).score)
    for name in ("rouge1", "rouge2", "rougeL"):
        lines = [RougeScorer([name]).score(*pair)[name].fmeasure for pair in zip(REFERENCES, PREDICTIONS, strict=True)]
        assert scores[name] == pytest.approx(sum(lines) / len(lines))


def test_updates_accumulate():
    metric = BLEU()
    metric.update(PREDICTIONS[:7], REFERENCES[:7])
    metric.update(PREDICTIONS[7:], REFERENCES[7:])
    assert metric.compute().item() == pytest.approx(score_text(PREDICTIONS, REFERENCES)["bleu"])


@given(st.text("abé ", max_size=30), st.text("abé ", min_size=1, max_size=30))
def test_edit_distance_and_bit_accuracy_equal_brute_force(prediction, reference):
    row = list(range(len(reference) + 1))
    for i, left in enumerate(prediction, start=1):
        above, row = row, [i]
        for j, right in enumerate(reference):
            row.append(min(above[j] + (left != right), above[j + 1] + 1, row[j] + 1))
    ours, theirs = to_bits(prediction.encode()), to_bits(reference.encode())
    scores = score_text([prediction], [reference])
    assert scores["levenshtein"] == row[-1]
    assert scores["bit_accuracy"] == sum(map(str.__eq__, ours, theirs)) / max(len(ours), len(theirs))


def test_one_right_line_among_wrong_ones_does_not_score_100():
    scores = score_text([REFERENCES[0]] * 30, REFERENCES)
    assert scores["bleu"] < 20 and scores["sequence_accuracy"] == pytest.approx(1 / 30)


def test_rouge_reads_any_script():
    scores = score_text(["Это просто тест"], ["Это просто тест"])
    assert scores["rouge1"] == scores["rouge2"] == scores["rougeL"] == 1


def test_bits_per_character():
    metric = BitsPerCharacter()
    metric.update(6 * math.log(2), 4)
    assert metric.compute().item() == pytest.approx(1.5)


def test_spaces_alone_get_two_thirds_of_the_bits_of_english():
    assert spaces_baseline(builtin_paragraphs()[:200])["bit_accuracy"] == pytest.approx(0.665, abs=0.01)


@pytest.mark.parametrize("key", [b"k", b"abab!", b"ANLP2026"])
def test_the_classical_attack_recovers_the_key(key):
    pairs = [(xor(line.encode(), key), line.encode()) for line in REFERENCES]
    assert recover_key(pairs) == key
    assert baselines(pairs[:20], pairs[20:])["key_recovery"]["sequence_accuracy"] == 1
    assert recover_key([*pairs, (b"\x00", b"\xff")]) is None


def test_word_rarity():
    assert mean_word_ranks(["a a b", "a b c"], ["A c", "new"]) == [2, 4]


@pytest.mark.parametrize("shuffled, warns", [(2.05, True), (3.0, False)])
def test_a_model_that_ignores_its_source_is_called_out(shuffled, warns):
    found = caveats_on(
        {"lines": 9, "loss": 2.0, "cut_outputs": 0}, {"shuffled_source_loss": shuffled, "unknown_symbols": {}}
    )
    assert [caveat.kind for caveat in found] == (["ignoring"] if warns else [])
