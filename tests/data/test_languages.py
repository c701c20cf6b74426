import pytest

from simultrans import UserError
from simultrans.data import units
from simultrans.data.languages import closest_language, parse_pair, short_tag


@pytest.mark.parametrize(
    ("typed", "tags"),
    [
        ("en-de", ("en", "de")),
        ("EN-DE", ("en", "de")),
        ("eng-deu", ("en", "de")),
        ("English-Deutsch", ("en", "de")),
        ("en-de-DE", ("en", "de")),
        ("de-DE-en", ("de", "en")),
        ("en-us-de-de", ("en", "de")),
        ("eng_Latn-deu_Latn", ("en", "de")),
        ("zh-Hans-en", ("zh", "en")),
        ("en-zh-Hant", ("en", "zh-Hant")),
        ("en:zh-TW", ("en", "zh-Hant")),
        ("en-es-419", ("en", "es")),
        ("vf-en", ("vf", "en")),
    ],
)
def test_a_pair_as_people_type_it(typed, tags):
    assert tuple(map(short_tag, parse_pair(typed))) == tags


@pytest.mark.parametrize("typed", ["en", "en-en", "en-", "", "en-de-fr", "../x-de", "1-2"])
def test_what_is_no_pair_or_could_be_two_is_refused(typed):
    with pytest.raises(UserError, match="not a language pair"):
        parse_pair(typed)


def test_a_neighbouring_language_or_another_script_is_no_match():
    assert closest_language("de", ["gsw_Latn", "nld_Latn"]) is None
    assert closest_language("zh-Hant", ["zho_Hans"]) is None
    assert closest_language("Arabic", ["ary_Arab", "arb_Latn", "arb_Arab"]) == "arb_Arab"


@pytest.mark.parametrize("language", ["ja", "jap", "jpn_jpan", "zho", "cmn", "chinese", "zh_tw"])
def test_every_name_of_an_unspaced_language_counts_characters(language):
    assert units.guess_unit(language, ["我姐姐住在海边。"]) == "char"


def test_one_of_our_models_answers_to_any_name_of_its_languages(cli, toy_model):
    translate = ["translate", "--model", toy_model, "--pair"]
    assert cli(*translate, "vf-English", stdin=b"ana pan miru ima stop").out.startswith("ann")
    assert "translates vf-en" in cli(*translate, "vf-German").error
