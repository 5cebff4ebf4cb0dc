from pathlib import Path

import pandas as pd
import pytest

import tokenizer_kit as tk
from tokenizer_kit import notebook as nb

CELL = """
workdir: "Optional[str]" = None
source: "Union[str, list, dict, None]" = None
text: str = ""
dedup: "Optional[str]" = "exact"
vocab_size: int = 32_000
vocab_sizes: "list[int]" = []
weights: "Optional[dict[str, float]]" = None
special_tokens: "list[str]" = []
byte_fallback: bool = True
model_type: str = "bpe"
compare: "list[str]" = []
"""


@pytest.fixture
def understood(variables, shown):
    def check(name, value):
        exec(CELL, variables)
        variables[name] = value
        nb.check_parameters(tk.clean, tk.ingest, tk.train)
        return variables[name]

    return check


@pytest.mark.parametrize(
    ("name", "given", "meant"),
    [
        ("dedup", "false", None),
        ("dedup", False, None),
        ("dedup", "near", "near"),
        ("vocab_sizes", "[300,400]", [300, 400]),
        ("vocab_sizes", 300, [300]),
        ("vocab_size", 3.2e4, 32000),
        ("vocab_size", "3.2e4", 32000),
        ("source", 2024, "2024"),
        ("source", "false", "false"),
        ("source", "[ab]*.txt", "[ab]*.txt"),
        ("source", "{go: src/go}", {"go": "src/go"}),
        ("text", "[1, 2]", "[1, 2]"),
        ("text", None, "None"),
        ("text", " 12 ", " 12 "),
        ("weights", '{"go": 0.5}', {"go": 0.5}),
        ("weights", {2024: 2}, {"2024": 2.0}),
        ("special_tokens", "[CLS]", ["[CLS]"]),
        ("special_tokens", "<a,b>", ["<a,b>"]),
        ("special_tokens", "[<a>, no]", ["<a>", "no"]),
        ("special_tokens", "[<|im_end|>]", ["<|im_end|>"]),
        ("compare", "[FacebookAI/xlm-roberta-base]", ["FacebookAI/xlm-roberta-base"]),
        ("source", "[corpus/]", [Path("corpus")]),
        ("source", "[*.txt, *.md]", [Path("*.txt"), Path("*.md")]),
        ("source", "[ab]*.[ch]", "[ab]*.[ch]"),
        ("text", "[CLS]", "[CLS]"),
        ("byte_fallback", "false", False),
    ],
)
def test_values_are_understood_as_meant(understood, name, given, meant):
    assert repr(understood(name, given)) == repr(meant)


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("vocab_size", "many", "valid integer"),
        ("vocab_size", 500.5, "fractional"),
        ("vocab_size", -5, "greater than 0"),
        ("model_type", "bep", "'bpe', 'byte_bpe', 'unigram'"),
        ("special_tokens", "[CLS],[SEP]", "such as"),
        ("weights", "go=0.5", "such as"),
    ],
)
def test_a_bad_value_is_refused_by_name(understood, name, given, message):
    with pytest.raises(tk.OptionError, match=f"{name}=.*{message}"):
        understood(name, given)


def test_an_unknown_injected_name_gets_a_suggestion(understood):
    with pytest.raises(tk.OptionError, match="Did you mean 'vocab_size'"):
        understood("vocab_sise", 500)


def test_an_option_that_no_cell_passes_on_is_refused(understood):
    with pytest.raises(tk.OptionError, match="no parameter 'character_weight'"):
        understood("character_weight", 2)


def test_what_papermill_and_imports_add_is_no_mistake(understood):
    assert understood("PAPERMILL_OUTPUT_PATH", "out.ipynb") == "out.ipynb"
    assert understood("pd", pd) is pd


def test_an_object_is_passed_on_as_it_is(understood):
    frame = pd.DataFrame({"text": ["a", "b"]})
    assert understood("source", frame) is frame


def received(source=None, *, vocab_size=0, model_type="", special_tokens=(), dedup=None):
    return locals()


@pytest.mark.parametrize(
    ("arguments", "own"),
    [
        ("", {}),
        ("'other',", {"source": "other"}),
        ("source.upper(), vocab_size=7,", {"source": "DATA", "vocab_size": 7}),
        (
            "dedup=dict(vocab_size='model_type'), model_type=1,",
            {"dedup": {"vocab_size": "model_type"}, "model_type": 1},
        ),
    ],
)
def test_options_are_the_parameters_that_the_call_does_not_pass(variables, shown, arguments, own):
    exec(f"{CELL}source, vocab_size = 'data', 500", variables)
    variables |= {"nb": nb, "received": received}
    exec(f"got = received({arguments}\n **nb.options(received))", variables)
    declared = {
        "source": "data",
        "vocab_size": 500,
        "model_type": "bpe",
        "special_tokens": [],
        "dedup": "exact",
    }
    assert variables["got"] == declared | own


def test_options_lose_no_parameter_to_the_arguments_of_another_function(variables, shown):
    exec(f"{CELL}source = 'data'", variables)
    alone, passed = nb.options(received), dict([("a", 1)], dedup=2, **nb.options(received))
    assert (alone["dedup"], passed["dedup"], passed["source"]) == ("exact", 2, "data")


def test_a_default_of_counting_is_no_choice_for_training(variables, shown):
    exec("split_digits: bool = True\nnormalization: str = 'nfkc'", variables)
    nb.check_parameters(tk.build_index, tk.train)
    assert nb.options(tk.train) == {"normalization": "nfkc"}


def test_the_parameters_that_differ_are_shown_and_the_rest_are_folded(variables, shown):
    cell = CELL.replace("= True", "= False").replace('"exact"', "None").replace("model_type", "_type")
    variables["In"] = [cell]
    exec(f"{cell}vocab_size, dedup = 500, 'exact'", variables)
    nb.check_parameters(tk.clean, tk.train)
    assert shown[0]["text/plain"].startswith(
        "Parameters: dedup='exact', vocab_size=500, byte_fallback=False. "
    )
    assert "special_tokens" in shown[0]["text/html"].partition("<details>")[2]
    nb.refuse_given("special_tokens", because="it is")
    with pytest.raises(tk.OptionError, match="vocab_size would have no effect, because it is"):
        nb.refuse_given("special_tokens", "vocab_size", because="it is")


@pytest.mark.parametrize("url", ["https://me:s3cr3t@host/a.txt", "https://host/a.txt?sig=s3cr3t"])
def test_a_url_with_a_secret_comes_only_from_the_environment(understood, shown, tmp_path, monkeypatch, url):
    monkeypatch.setenv("MY_URL", url)
    for given in (url, [url], {"web": [url]}):
        with pytest.raises(tk.OptionError, match="env:MY_URL") as caught:
            understood("source", given)
        assert "s3cr3t" not in str(caught.value)
    assert understood("source", "{web: ['env:MY_URL']}") == {"web": [url]}
    assert nb.options(tk.ingest)["source"] == {"web": [url]}
    nb.save_figures("mine", {}, output_dir=tmp_path)
    assert nb.read_figures(tmp_path)["source"][0] == {"web": ["https://host/a.txt"]}
    assert "s3cr3t" not in str(shown)
    assert understood("text", url) == url
    assert understood("source", "https://host/a.txt?download=true").endswith("true")
    with pytest.raises(tk.OptionError, match="NO_SUCH_URL is not set"):
        understood("source", "env:NO_SUCH_URL")


@pytest.mark.parametrize("given", [["my data", "other data"], {"a": ["my data", "other data"]}])
def test_a_source_is_never_text(understood, given):
    with pytest.raises(tk.InputError, match="Nothing is at"):
        tk.ingest(understood("source", given))
