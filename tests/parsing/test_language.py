import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawl_ops.parsing.language import detected_language

PROSE = {
    "en": "The old houses stand by the river, and their gardens are flooded whenever the snow melts in the hills.",
    "de": "Die alten Häuser stehen am Fluss, und ihre Gärten werden überschwemmt, wenn in den Bergen der Schnee taut.",
    "fr": "Les vieilles maisons sont au bord de la rivière, et leurs jardins sont inondés quand la neige fond.",
    "es": "Las casas viejas están junto al río, y sus jardines se inundan cuando la nieve de las montañas se derrite.",
    "pl": "Stare domy stoją nad rzeką, a ich ogrody są zalewane, kiedy w górach zaczyna topnieć śnieg po zimie.",
    "ru": "Старые дома стоят возле реки, и их сады затапливает каждый раз, когда на холмах начинает таять снег.",
    "vi": "Những ngôi nhà cũ nằm bên bờ sông, và vườn của họ bị ngập mỗi khi tuyết trên núi tan vào mùa xuân.",
    "zh": "这些老房子建在河边。每当山上的雪融化的时候花园就会被淹没。",
    "ja": "古い家々は川のそばに建っていて、山の雪がとけるたびに庭が水につかります。",
}
MENU = "".join(f"{item}\n" for item in ("Home", "About us", "Contact", "Sign in", "Your basket", "Terms of use") * 10)


@pytest.mark.parametrize("tag", PROSE)
def test_a_sentence_is_enough(tag):
    assert detected_language(PROSE[tag]) == tag


@pytest.mark.parametrize("tag", PROSE)
@pytest.mark.parametrize("gap", ["\n", " "])
def test_the_prose_decides_and_not_the_menu_or_the_footer(tag, gap):
    prose = gap.join(f"{number}. {PROSE[tag]}" for number in range(40))
    assert detected_language(f"{MENU}{prose}\n{PROSE['en']}") == tag


def test_latin_names_do_not_outweigh_chinese():
    assert detected_language("我们用 PostgreSQL 和 Elasticsearch 保存数据并且用 Kubernetes 部署所有的服务") == "zh"


@pytest.mark.parametrize(
    "text",
    [
        None,
        "",
        "\n" * 1000,
        "Guten Tag",
        "12.5 μ\n" * 200,
        "Instant Pot Duo Electric Pressure Cooker\nOutlet Mountable Surge Protector\nSquare File Cabinet",
        "TlM0M2JDMHdMamd0TUM0MFl5MHlMall0TVM0MUxUWXRNaTR6TF" * 40,
    ],
    ids=lambda text: repr(text)[:20],
)
def test_what_is_short_or_no_prose_has_no_language(text):
    assert detected_language(text) is None


@given(st.text(st.characters(codec="utf-8")), st.integers(1, 200))
def test_any_text_gives_a_two_letter_tag_or_none(text, times):
    tag = detected_language(text * times)
    assert tag is None or len(tag) == 2
