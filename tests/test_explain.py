"""The trace of a line through a model, and the page that shows it."""

import html
import json
import re
import shutil
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
import torch
import torch.nn.functional as F
from helpers import ARCHITECTURES, KEY, LAST_OF_FORMAT_2, STORED, bits_of, made_up_lines, tiny_model, write_lines
from playwright.sync_api import sync_playwright
from torch.testing import assert_close

import cipherseq
from cipherseq import CipherseqError, explain
from cipherseq.cipher import xor
from cipherseq.inference.inspection import attention_map
from cipherseq.inference.trace import trace_piece
from cipherseq.nn.attention import ScaledDotProduct
from cipherseq.tokenizers.bytes import ByteTokenizer
from cipherseq.tokenizers.pair import TokenizerPair

RUN, BLT, LSTM = (STORED / name for name in ("transformer", "blt", "lstm"))
TEXT = "bead cab dace"
LINE, LONG = bits_of(TEXT), " ".join(made_up_lines(7, seed=3))
NASTY = "</script><img src=x onerror=alert(1)>&amp;$data\u202e\x01é"


def data_of(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page.html)[1])


def reading(model):
    """As much of a predictor as a trace needs, for a model that is given its target."""
    tokenizer = ByteTokenizer([bytes([letter]) for letter in range(5)])
    pair, protocol = TokenizerPair(tokenizer, tokenizer), SimpleNamespace(decodes=False)
    return SimpleNamespace(model=model, tokenizers=pair, device=torch.device("cpu"), protocol=protocol)


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_trace_holds_what_the_model_computes_and_leaves_it_as_it_was(name, fused):
    model = tiny_model(name, fused=fused)
    trace = trace_piece(reading(model), (bytes([0, 1, 2, 3, 4, 0, 2, 2, 1]), bytes([4, 4, 1, 0, 2, 3, 1, 0, 2])))
    assert not any({"forward", "run_layer"} & vars(part).keys() for part in model.modules())
    assert_close(trace["logits"], model(trace["source_ids"], trace["target_ids"]), atol=1e-4, rtol=1e-4)
    assert_close(trace[f"{trace.layers[-1]}.prediction"], trace["probabilities"])
    for stage in trace.stages:
        assert trace[stage.name].shape[1] == len(trace.axes[stage.axis]), stage.name
    attentions = [name for name, part in model.named_modules() if isinstance(part, ScaledDotProduct)]
    over_lines = [name for name in attentions if "patch_attentions" not in name and "pool" not in name]
    over_lines += ["cross_attention.product"] * (name == "transducer")  # which has weights, and no product
    assert {f"{stage.name}.product" for stage in trace.stages if stage.keys} == {*over_lines}


def test_the_weights_are_torchs_and_a_layers_prediction_is_the_head_on_its_output():
    model = tiny_model("transformer-swapped")
    trace, name = (
        trace_piece(reading(model), (bytes([0, 1, 2]), bytes([4, 4, 1, 0]))),
        "decoder.blocks.1.self_attention",
    )
    q, k = trace[f"{name}.queries"], trace[f"{name}.keys"]
    theirs = F.scaled_dot_product_attention(q, k, torch.eye(5).expand(1, 2, 5, 5), is_causal=True, enable_gqa=True)
    assert_close(trace[f"{name}.weights"], theirs)
    first = model.head(model.decoder.norm(trace["decoder.blocks.0.feedforward_residual"])).softmax(-1)
    assert_close(trace["decoder.blocks.0.prediction"], first)


def test_weights_that_a_product_does_not_use_are_not_shown():
    class Sharp(ScaledDotProduct):
        def forward(self, q, k, v, pattern):
            return super().forward(9 * q, k, v, pattern)

    model = tiny_model("transformer")
    model.decoder.blocks[0].cross_attention.product = Sharp(0.0)
    trace = trace_piece(reading(model), (bytes([0, 1, 2]), bytes([4, 4])))
    assert [f"decoder.blocks.{n}.cross_attention.weights" in trace for n in (0, 1)] == [False, True]


def test_a_trace_follows_what_predict_writes_and_a_drawn_row_is_named_by_its_output():
    model = cipherseq.load(RUN)
    trace = model.trace(LINE)
    assert model.tokenizers.target.decode(trace["output_ids"][0].tolist()).decode() == model.predict([LINE])[0] == TEXT
    assert torch.equal(trace["probabilities"].argmax(-1), trace["output_ids"])
    assert "".join(attention_map(model, LINE).queries) == f"{TEXT}•".replace(" ", "␣")


@pytest.mark.parametrize(
    "reference, marks",
    [(TEXT, []), ("bead cob dace", [(7, "o")]), ("bead cb dace", [(7, "–")]), (f"{TEXT}d", [(14, "+d")])],
)
def test_errors_are_marked_at_their_bytes(reference, marks):
    (stretch,) = data_of(explain.page(cipherseq.load(RUN), LINE, reference))["runs"][0]["stretches"]
    assert [(mark["x"], mark["label"]) for mark in stretch["sides"]["target"]["errors"]] == marks


@pytest.mark.parametrize("run", [RUN, LSTM])
def test_a_long_line_fills_the_page_and_start_goes_on_where_it_ended(run, monkeypatch):
    model, line = cipherseq.load(run), bits_of(LONG)

    def bytes_on(page):
        return [one["byte"] for stretch in data_of(page)["runs"][0]["stretches"] for one in stretch["positions"]]

    whole = explain.page(model, line)
    monkeypatch.setattr(explain, "LARGEST_DATA", 2 * len(json.dumps(data_of(whole), separators=",:")) // 3)
    first = explain.page(model, line)
    rest = explain.page(model, line, start=int(re.search(r"--start (\d+)", first.notes[1])[1]))
    assert bytes_on(first) + bytes_on(rest) == bytes_on(whole) and len(first.html) < len(whole.html)


def test_a_part_that_is_edited_or_unknown_has_no_formula_and_is_shown_by_its_input(monkeypatch):
    class Mine(torch.nn.Module):
        def forward(self, x):
            return 2 * x

    model = cipherseq.load(RUN)
    model.model.encoder.blocks[0].feedforward = Mine()
    monkeypatch.setattr("cipherseq.explain.stretches.edits", lambda: {"nn/norm.py": "0"})
    page = explain.page(model, LINE)
    stages = {stage["name"]: stage for stage in data_of(page)["runs"][0]["stretches"][0]["stages"]}
    mine, norm, theirs = (stages[f"encoder.blocks.0.{name}"] for name in ("feedforward", "self_norm", "self_attention"))
    assert not mine["formula"] and not norm["formula"] and mine["place"].startswith("test_explain.py, line ")
    assert (
        mine["output"]["scale"] == pytest.approx(2 * mine["input"]["scale"])
        and str(STORED.parent.parent) not in page.html
    )
    assert "√d" in theirs["formula"] and theirs["shapes"]["weights"] == f"[1, 2, {len(TEXT) + 2}, {len(TEXT) + 2}]"


def test_the_command_takes_a_line_of_a_file_and_a_notebook_gets_a_frame(tmp_path, command):
    files = (
        write_lines(tmp_path / "in", [bits_of("ab"), LINE]),
        write_lines(tmp_path / "wanted", ["ab", "bead cob dace"]),
    )
    done = command(
        "explain", RUN, BLT, "--input", files[0], "--reference", files[1], "--line=2", "--output", tmp_path / "a.html"
    )
    assert done.status == 0 and "holds the line" in done.out and "gives the key away" in done.out
    runs = data_of(SimpleNamespace(html=(tmp_path / "a.html").read_text(encoding="utf-8")))["runs"]
    assert [run["stretches"][0]["sides"]["source"]["cells"][1:-1] for run in runs] == [
        list(xor(TEXT.encode(), KEY))
    ] * 2
    page = explain.page(cipherseq.load(RUN), LINE)
    assert html.unescape(re.search('srcdoc="([^"]*)"', page._repr_html_())[1]) == page.html


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ([RUN, "--text", ""], "blank"),
        ([RUN, "--text", "hello you"], "plain text"),
        ([RUN, "--text", bits_of("a" * 3001)], "up to 3,000 bytes"),
        ([RUN, "--text", LINE, "--start", 99], "ends before byte 99"),
        ([RUN, "--text", LINE, "--line", 2], "--line chooses"),
        ([RUN, "--text", LINE, "--reference", __file__], "is a file"),
        ([RUN, RUN, RUN, "--text", LINE], "one run or two"),
        ([LSTM, "--text", LINE, "--reference", "ab"], "13 bytes and its reference 2"),
        ([LAST_OF_FORMAT_2 / "language", "--text", "ab", "--reference", "ab"], "takes no reference"),
    ],
)
def test_what_cannot_be_shown_is_refused(arguments, cause, tmp_path, command):
    done = command("explain", *arguments, "--output", tmp_path / "a.html")
    assert done.status == 1 and cause in done.err and not (tmp_path / "a.html").exists()


def test_an_ensemble_is_refused():
    with pytest.raises(CipherseqError, match="no ensemble"):
        cipherseq.load(RUN, RUN).trace(LINE)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a page. The test fails if it complains, or asks for anything but itself."""
    tab, complaints = browser.new_page(), []
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("pageerror", complaints.append)
    tab.on("dialog", complaints.append)
    tab.on("request", lambda request: request.url.endswith("/page.html") or complaints.append(request.url))

    def open_page(page):
        page.save(tmp_path / "page.html")
        tab.goto((tmp_path / "page.html").as_uri())
        return tab

    yield open_page
    tab.close()
    assert not complaints


def weights_shown(tab, head, run=1):
    cells = tab.locator(f'#attention-{run} [data-head="{head}"]')
    return torch.tensor(cells.evaluate_all("cells => cells.map(cell => Number(cell.getAttribute('fill-opacity')))"))


@pytest.mark.slow
def test_a_choice_changes_the_views_of_both_runs_and_the_weights_are_the_traces(opened):
    models = {"First": cipherseq.load(RUN), "Second": cipherseq.load(BLT)}
    tab, traces = opened(explain.page(models, LINE, TEXT)), [model.trace(LINE) for model in models.values()]
    before = [view.inner_html() for view in tab.locator("svg").all()]
    for _ in range(6):
        tab.keyboard.press("ArrowRight")
    assert all(view.inner_html() != earlier for view, earlier in zip(tab.locator("svg").all(), before, strict=True))
    written = len(models["First"].tokenizers.target.decode(traces[0]["output_ids"][0, :6].tolist()))
    for run, (trace, position) in enumerate(zip(traces, (6, written), strict=True), start=1):
        decoding = [stage for stage in trace.stages if stage.keys and stage.axis.startswith("target")]
        for stage, head in ((stage, head) for stage in decoding for head in (0, 1)):
            wanted = trace[f"{stage.name}.weights"][0, head, trace.row_of(stage.axis, position)]
            assert_close(weights_shown(tab, f"{stage.name}, head {head + 1}", run), wanted, atol=1e-4, rtol=0)
    assert f"{traces[0]['probabilities'][0, 6].max():.1%}" in tab.inner_text("#status")

    tab.locator('#line-1 [data-choose="Tokens"]').nth(3).click()  # of the source, which the encoder's rows follow
    name = "encoder.blocks.0.self_attention"
    assert_close(weights_shown(tab, f"{name}, head 2"), traces[0][f"{name}.weights"][0, 1, 3], atol=1e-4, rtol=0)
    head = tab.input_value("#map-1 select")
    tab.keyboard.press("h")
    assert tab.input_value("#map-1 select") != head


@pytest.mark.slow
def test_a_later_stretch_of_a_long_line_shows_the_traces_weights_at_its_own_bytes(opened):
    model, name = cipherseq.load(RUN), "decoder.blocks.0.cross_attention"
    page, trace = explain.page(model, bits_of(LONG)), model.trace(bits_of(LONG))
    tab, stretches = opened(page), data_of(page)["runs"][0]["stretches"]
    tab.keyboard.press("]")
    tab.click("#later")
    shown, first = weights_shown(tab, f"{name}, head 1"), stretches[2]["sides"]["source"]["first"]
    position = sum(len(stretch["positions"]) for stretch in stretches[:2])
    assert (
        "stretch 3 of" in tab.inner_text("#status") and first > 0 and float(shown.sum()) == pytest.approx(1, abs=0.01)
    )
    assert_close(shown, trace[f"{name}.weights"][0, 0, position, first : first + len(shown)], atol=1e-4, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bits", "tagger", LSTM, "mqar", "halfway-entropy", "language"])
def test_every_kind_of_model_can_be_walked_through(name, opened):
    model = cipherseq.load(LAST_OF_FORMAT_2 / name)
    tab, said = opened(explain.page(model, TEXT if model.protocol.source_format == "text" else LINE)), set()
    for key in ["ArrowRight", ".", "h", "]", ",", "ArrowRight", "H", "[", "ArrowLeft"] * 3:
        tab.keyboard.press(key)
        said.add(tab.inner_text("#status"))
    assert len(said) > 1 and not re.search("NaN|undefined|null", tab.inner_html("main") + "".join(said))


@pytest.mark.slow
def test_the_users_text_stays_text_in_the_page_and_in_every_saved_view(opened):
    tab = opened(explain.page({NASTY: cipherseq.load(LAST_OF_FORMAT_2 / "language")}, NASTY))
    assert tab.locator("img").count() == 0 and tab.inner_text("#line-1 h3").startswith(NASTY[:40])
    for button in tab.get_by_role("button", name="Save as SVG").all():
        button.focus()
        with tab.expect_download() as saving:
            tab.keyboard.press("Enter")
        saved = ElementTree.parse(saving.value.path()).getroot()
        assert saved.tag == "{http://www.w3.org/2000/svg}svg" and len(saved) > 10 and not saved.findall(".//{*}img")
