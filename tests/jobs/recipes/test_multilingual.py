import csv
import random
import re
import unicodedata

import pyarrow as pa
import pytest
from helpers import Project, prose
from py3langid.langid import MODEL_FILE, LanguageIdentifier

import calve
from calve.catalog.errors import Place
from calve.jobs.models.language_limits import common_words
from calve.jobs.spec.named_files import RECIPE_LOOKUPS
from calve.transforms import hub
from calve.transforms.kernels.scripts import main_scripts
from calve.transforms.readers.lookups import read_lookup
from calve.transforms.stages.language import default_model
from calve.transforms.stages.language_and_script import known_languages, language_and_script, prepare
from calve.transforms.stages.stop_words import stop_words

FRENCH = (
    "Le marché ouvre à sept heures sur la place du village. Les paysans y apportent des œufs, du fromage et les "
    "légumes de la saison. Ma voisine arrive toujours la première, parce qu'elle veut choisir son poisson. Quand il "
    "pleut, tout le monde se réfugie sous la halle et parle du temps. Vers midi, les camions repartent et la place "
    "redevient silencieuse."
)
CHINESE = (
    "去年秋天，我们全家搬到了南方的一座小城。这里的街道很窄，两边种满了桂花树。每天早上，父亲骑车去学校教书，母亲在家里照顾"
    "奶奶。我很快就认识了几个新朋友，放学以后常常和他们一起到山上玩。虽然有时候也会想念北方的雪，但是我已经喜欢上了这个地方。"
)
CHINESE_WITH_NAMES = (
    "张伟、王芳、李娜、刘洋和陈静是浙江省宁波市镇海区庄市街道的居民。2019年3月，张伟任镇海区文联副主席，王芳任鄞州区图书馆馆长，"
    "李娜在慈溪市观海卫镇任教，刘洋和陈静在余姚市泗门镇经营一家茶叶店。五人于2021年10月合编了《甬上旧事》一书，由宁波出版社出版。"
)
TIFINAGH = "ⴰⵣⵓⵍ ⴼⵍⵍⴰⵡⵏ ⵜⴰⵏⵎⵎⵉⵔⵜ"
KOREAN = (
    "지난 주말에 우리 가족은 바닷가에 있는 작은 마을로 여행을 갔다. 아침에는 시장에서 싱싱한 생선을 사고, "
    "오후에는 아이들과 함께 모래성을 쌓았다. 저녁이 되자 바람이 차가워져서 숙소로 돌아와 따뜻한 국을 끓여 먹었다. "
    "할머니께서는 어릴 때 살던 고향의 이야기를 들려주셨고, 우리는 밤이 깊도록 웃으며 시간을 보냈다. "
    "다음 해에도 이곳에 다시 오기로 모두가 약속을 했다."
)
JAPANESE = "先週の日曜日に、友だちと近くの山へ登りました。頂上からは町がよく見えて、とても気持ちがよかったです。"
THAI_KEYWORDS = (
    "ที่พัก ราคาถูก โรงแรม รีสอร์ท ทะเล ภูเขา ตั๋ว รถเช่า ทัวร์ ของฝาก ประกัน วันหยุด ส่วนลด คูปอง จองด่วน ห้องว่าง สระน้ำ อาหาร "
    "กาแฟ ตลาด เกาะ น้ำตก ดำน้ำ เรือ สปา นวด วัด แผนที่ รีวิว งานวัด การบิน รถไฟ แคมป์ เต็นท์ วิลล่า บ้านพัก ชายหาด ดอย ล่องแพ "
    "ปีนเขา ตกปลา จักรยาน ถ่ายรูป พิพิธภัณฑ์ สวนสัตว์ ร้านค้า แท็กซี่ สนามบิน กระเป๋า รองเท้า หมวก"
)
TEXTS = {
    "in parts": (unicodedata.normalize("NFD", KOREAN), None),
    "garbled": (JAPANESE.encode().decode("cp932", "replace"), "low_language_score"),
    "keywords": (THAI_KEYWORDS, "no_sentences"),
    "french": (FRENCH, None),
    "chinese": (CHINESE, None),
    "chinese with names": (CHINESE_WITH_NAMES, None),
    "garbled chinese": (CHINESE.encode().decode("gbk", "ignore"), "too_few_stop_words"),
    "no row": (TIFINAGH, None),
    "copy": (FRENCH.upper(), "near_duplicate"),
    "menu": ("\n".join(reversed(FRENCH.split())), "list_like"),
    "numbers": ("12 345 678 90", "no_language"),
}


def table_rows(path):
    with open(path, encoding="utf-8-sig") as file:
        return {(row["language"], row["script"]): row for row in csv.DictReader(file)}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("multilingual"))
    project.records("data/a.jsonl", [{"id": name, "text": text} for name, (text, _) in TEXTS.items()])
    project.records("data/b.jsonl", [{"id": f"good {n}", "text": prose(n)} for n in range(20)])
    return project, project.corpus.run("multilingual", inputs=project.folder / "data", workers=1)


def test_each_text_is_judged_by_its_own_language(made):
    project, result = made
    reasons = dict(project.rows("SELECT source_id, filter_reason FROM documents WHERE source_id NOT LIKE 'good%'"))
    assert {reasons.pop("french"), reasons.pop("copy")} == {None, "near_duplicate"}
    assert reasons == {name: TEXTS[name][1] for name in TEXTS.keys() - {"french", "copy"}}
    assert project.values("SELECT source_id FROM documents WHERE is_valid AND NOT has_language_row") == ["no row"]
    assert [list(stage.notes.values()) for stage in result.stages if stage.name == "stop_words"] == [[1]]


def test_the_table_can_be_queried_and_tried(made):
    project, _ = made
    assert "les" in project.values("SELECT stop_words FROM languages WHERE language = 'fr'")[0].split()
    assert project.corpus.try_rule(settings={"language_quality.min_words": 500}).total.lost >= 2


def test_why_gives_the_limit_of_the_documents_language(made):
    project, _ = made
    (cause,) = project.corpus.why("menu").documents[0].steps[-1].causes
    limit = table_rows(RECIPE_LOOKUPS["languages"])["fr", "Latn"]["max_newlines"]
    assert cause.condition == f"newline_ratio > {limit}" and list(cause.values) == ["newline_ratio"]
    (cause,) = project.corpus.why("garbled").documents[0].steps[4].causes
    assert cause.values["language_score"] < float(cause.condition.removeprefix("language_score < "))


@pytest.mark.slow
def test_a_garbled_copy_is_not_kept_in_the_place_of_a_clean_one(project):
    project.records("data/a.jsonl", [FRENCH.replace("é", "\ufffd", 1), FRENCH.replace("marché", "marchÃ©"), FRENCH])
    project.corpus.run("multilingual", inputs=project.folder / "data", workers=1)
    assert project.values("SELECT text FROM documents WHERE is_valid") == [FRENCH]


def test_try_and_diff_name_the_languages_that_shrink(made):
    project, _ = made
    before = dict(project.rows("SELECT language, count(*) FROM documents WHERE is_valid GROUP BY ALL"))
    trial = project.corpus.try_rule("language = 'fr' OR source_id = 'good 1'")
    assert [(name, each.before, each.after) for name, each in trial.languages.items()] == [
        ("fr", before["fr"], 0),
        ("en", before["en"], before["en"] - 1),
    ]
    difference = project.corpus.diff("v1/stop_words", "v1")
    assert (difference.languages["fr"].before, difference.languages["fr"].after) == (before["fr"] + 1, before["fr"])
    assert "No document is left in: fr." in str(trial) and "Languages that shrink" in str(difference)


@pytest.mark.slow
def test_a_fitted_table_replaces_the_default(made, capsys):
    project, result = made
    path = project.folder / "mine.csv"
    outcome = Project(project.folder, capsys).cli(
        "fit-languages", path, "--where", "true", "--min-texts", 10, "--warehouse", project.warehouse, "--json"
    )
    assert (outcome.json["fitted"], outcome.json["too_few"]["fr_Latn"]) == ({"en_Latn": 20}, 3)
    rows, defaults = table_rows(path), table_rows(RECIPE_LOOKUPS["languages"])
    assert rows.keys() == defaults.keys() and rows["fr", "Latn"]["stop_words"] == defaults["fr", "Latn"]["stop_words"]
    english = rows["en", "Latn"]
    assert str(result.snapshot_id) in english["basis"] and set(english["stop_words"].split()) & {
        "river",
        "stone",
        "winter",
    }
    assert float(english["min_mean_word_length"]) > float(defaults["en", "Latn"]["min_mean_word_length"])
    with pytest.raises(calve.UsageError, match="never overwrites"):
        project.corpus.fit_languages(path)
    with pytest.raises(calve.UsageError, match="No language has 50 texts"):
        project.corpus.fit_languages(project.folder / "other.csv")

    # French loses its row, Chinese gets a limit that it fails, and one column is blank throughout.
    job, *_ = calve.init(project.folder / "own", inputs=project.folder / "data", recipe="multilingual")
    with open(own := job.with_name("languages.csv"), "w", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(english))
        writer.writeheader()
        edited = english, rows["zh", "Hani"] | {"min_stop_words": 99}
        writer.writerows(row | {"max_newlines": "", "min_model_score": ""} for row in edited)
    corpus = calve.Corpus("own", warehouse=project.folder / "other")
    corpus.run(job, workers=1)
    reasons = dict(zip(*corpus.sql("SELECT source_id, filter_reason FROM documents").to_pydict().values(), strict=True))
    assert (reasons["menu"], reasons["chinese"]) == (None, "too_few_stop_words")
    assert sum(reasons[f"good {n}"] is None for n in range(20)) >= 15
    assert corpus.sql("FROM languages", lookups={"languages": own}).num_rows == 2
    with pytest.raises(calve.UsageError, match="--lookup"):
        corpus.sql("FROM languages")


def test_every_language_of_the_identifier_has_a_row():
    rows = table_rows(RECIPE_LOOKUPS["languages"])
    assert {language for language, _ in rows} == known_languages()
    assert all(row["stop_words"] and 0.3 <= float(row["min_score"]) <= 0.9 for row in rows.values())


def saved(folder, change=lambda text: text, encoding="utf-8"):
    (path := folder / "saved.csv").write_text(
        change(RECIPE_LOOKUPS["languages"].read_text("utf-8")), encoding, "replace"
    )
    return read_lookup(path, Place("job.yaml"))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: re.sub(r"(?<=\d)\.(?=\d)", ",", text.replace(",", ";")),
        lambda text: text.replace("fr,Latn,0.85,", "FR,latn,85%,").replace("min_score", "Min_Score"),
        lambda text: text + re.search("(?m)^fr,.*", text)[0],
    ],
    ids=["decimal commas", "typed by hand", "a row twice"],
)
def test_the_table_as_people_save_it(tmp_path, change):
    assert saved(tmp_path, change, "utf-8-sig") == saved(tmp_path)


@pytest.mark.parametrize(
    ("change", "encoding", "message"),
    [
        (
            lambda text: text + "fr,Latn,0.5\n",
            "utf-8",
            "saved.csv, the row for fr in Latn is there twice, as rows 44 and 182",
        ),
        (lambda text: text.replace("fr,Latn,0.85,", "fr,Latn,85,"), "utf-8", "fr in Latn has '85' for `min_score`"),
        (lambda text: text.replace("3.579", "3579"), "utf-8", "'3579' for `min_mean_word_length`"),
        (lambda text: text.replace("fr,Latn,", "fr,,"), "utf-8", "row 44 below the header needs"),
        (lambda text: text, "cp1252", "ace in Arab has stop words whose letters were lost"),
        (lambda text: text.encode().decode("cp1252", "replace"), "utf-8", "letters were lost"),
    ],
    ids=range(6),
)
def test_a_damaged_table_is_refused_with_the_cause(tmp_path, change, encoding, message):
    with pytest.raises(calve.UsageError, match=message):
        saved(tmp_path, change, encoding)


def test_the_identifier_gives_its_librarys_results():
    words, generator = (FRENCH + prose(1)).split(), random.Random(0)
    texts = [FRENCH, FRENCH.upper(), CHINESE, "Ово је моја кућа.", "Ovo je lepa reka."]
    texts += [" ".join(generator.choices(words, k=6)) for _ in range(50)]
    labels, scores = zip(
        *map(LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True).classify, texts), strict=True
    )
    found = language_and_script(pa.table({"text": texts}))
    assert found["language"] == list(labels) and found["language_score"] == pytest.approx(scores, abs=0.001)


def test_tibetan_and_blank_texts():
    found = language_and_script(pa.table({"text": ["ང་ཚོ་སློབ་གྲྭར་འགྲོ་གི་ཡིན།", " ", None]}))
    assert found["language"] == ["bo", None, None]


def test_scripts():
    texts = {"東京へ行きます": "Jpan", "东京 is 很大的城市": "Hani", "서울": "Hang", "Дом 1 a": "Cyrl", "1 + 2": None}
    assert main_scripts(pa.array(list(texts))).to_pylist() == list(texts.values())


@pytest.mark.slow
def test_a_model_with_glotlids_labels(tmp_path, monkeypatch):
    def download(repository, allow_patterns, **_):
        assert (repository, allow_patterns) == ("cis-lmu/glotlid", ["model.bin"])
        (folder := tmp_path / "snapshots" / "commit").mkdir(parents=True, exist_ok=True)
        (folder / "model.bin").write_bytes(
            default_model().read_bytes().replace(b"__label__fr\0", b"__label__fra_Latn\0")
        )
        return folder

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    found = language_and_script(pa.table({"text": [FRENCH]}), **prepare("cis-lmu/glotlid", tmp_path).options)
    hub._completed.cache_clear()
    assert (found["language"], found["language_model"].to_pylist()) == (["fr"], ["cis-lmu/glotlid"])
    with pytest.raises(calve.UsageError, match="no model"):
        prepare("snapshots", tmp_path)


def test_a_language_may_have_only_one_row():
    table = pa.table({"language": ["fr"] * 2, "script": ["Latn"] * 2, "stop_words": ["le", "la"], "text": ["", ""]})
    with pytest.raises(calve.UsageError, match="2 rows for fr"):
        stop_words(table, languages=table)


@pytest.mark.parametrize(
    ("texts", "word"),
    [
        (["我的书", "他的猫"], "的"),
        (["घर में", "शहर में"], "में"),
        (["และแมว", "และหมา"], "และ"),
        (["Le chat", "le pain"], "le"),
    ],
)
def test_stop_words_are_found_in_every_script(texts, word):
    assert common_words(pa.array(texts)) == [word]
