"""The words by which people name columns that are not measurements, and rows that are not observations."""

import re
from collections.abc import Sequence
from functools import lru_cache


def _set_of(words: str) -> frozenset[str]:
    return frozenset(words.split())


#: The whole names of columns that number the rows, with their words joined by spaces.
INDEX_NAMES = _set_of(
    "no nr num number n index idx ix row rows rownames rownum rowid obs observation case record instant entry line seq "
    "sequence sno srno slno rank rk order x lfd numero número numéro nummer 番号 序号 번호"
) | {"s no", "sr no", "sl no", "row no", "row num", "row number", "row names", "lfd nr", "unnamed 0", "unnamed 0 1"}
NUMBER_SIGNS = "#", "№"
ID_WORDS = _set_of(
    "id ids uid uuid guid identifier ident zip zipcode postcode pincode serial barcode code codes fips isbn ssn seqn "
    "cod codigo código codice kod kode plz"
)
#: Endings that mark an id within a word, as in "areacode", and in scripts that have no spaces.
ID_ENDINGS = "code", "コード", "番号", "代码", "编号", "코드"
RANK_WORDS = _set_of("rank ranking rang classement rango 順位")
NUMBER_WORDS = _set_of("no nr num number nbr n° nº")
#: Things that get a number.
ENTITIES = _set_of(
    "subject subj patient participant respondent person individual customer client user member employee student "
    "player household firm company store school sample specimen case record item product order account plot site "
    "stand station animal mouse rat fish tree plant unit engine machine well run trial batch lot session experiment "
    "quadrat transect probe muestra amostra campione échantillon echantillon individu sujet "
    "judge juge assessor panelist panellist rater séance seance"
)
#: Words for classes, whose numbers are codes however many there are.
CLASS_WORDS = _set_of(
    "class classe clase klasse label target category categoria cluster group grp groupe gruppe grupo gruppo type typ "
    "tipo cultivar variety segment genotype sex sexe sexo gender geschlecht region origin race ethnicity country "
    "state province district division channel season strain breed cohort digit"
)
#: Words for groups. Each could also head a count or a rating, so its codes must be few or in runs.
GROUP_WORDS = _set_of(
    "species treatment trt condition outcome diagnosis status block rep replicate fold split arm site batch"
)
YEAR_WORDS = _set_of("year yr yyyy jahr année annee año ano anno jaar år rok год 年 年度")
DATE_WORDS = _set_of("date datum fecha timestamp datetime dteday yyyymmdd yyyymm дата 日付 日期")
TIME_WORDS = _set_of("time zeit tiempo temps tempo epoch")
#: The parts of a date or a time, with the least and the greatest value of each.
CALENDAR = {
    **dict.fromkeys(["month", "mnth", "mo", "monat", "mois", "mes", "mês"], (0, 12)),
    **dict.fromkeys(["day", "dayofmonth", "jour", "dia", "día"], (0, 31)),
    **dict.fromkeys(["weekday", "dayofweek", "dow"], (0, 7)),
    **dict.fromkeys(["doy", "dayofyear", "julian", "julianday"], (0, 366)),
    **dict.fromkeys(["week", "weekofyear"], (0, 53)),
    **dict.fromkeys(["hour", "hr"], (0, 24)),
    **dict.fromkeys(["quarter", "qtr"], (1, 4)),
    "minute": (0, 59),
}
#: Any of these makes a name that of an amount, as in "lines of code" and "group size".
QUANTITY_WORDS = _set_of(
    "count counts cnt total sum mean avg average median per rate ratio pct percent share size length amount score "
    "lines days weeks months hours years since in"
)
#: What an experiment may step through as 1, 2, 3, …, or a table be sorted by.
MEASUREMENTS = _set_of(
    "age dose depth height weight mass width distance temperature temp pressure speed concentration conc level "
    "altitude elevation volume price value grade rating quality lat latitude lon long longitude"
)
#: Words that end in "id" and name none.
NOT_IDS = _set_of("acid lipid fluid liquid solid humid valid paid aid grid steroid thyroid hybrid rapid covid")
#: Words that a year of two digits may follow, as in "model year".
BEFORE_YEAR = _set_of("model birth census fiscal survey study sample")
#: What Qualtrics records of every response, beside its ResponseId.
OF_RESPONSES = {"Status", "Progress", "Duration (in seconds)", "Finished", "LocationLatitude", "LocationLongitude"}
#: The words of a gene's annotation, which stands beside its samples.
OF_GENES = _set_of("start end stop length width strand chr chrom chromosome position pos tss entrez entrezid")
COORDINATES = _set_of("x y z")

#: A name without any of these words is not worth a closer look.
_LABEL_WORDS = (
    INDEX_NAMES | ID_WORDS | NUMBER_WORDS | ENTITIES | CLASS_WORDS | GROUP_WORDS | YEAR_WORDS | DATE_WORDS | TIME_WORDS
) | {*CALENDAR, *RANK_WORDS, "unnamed", "key", "y"}
_WORD = re.compile(r"[^\W\d_]+°?|\d+")
#: Where a word of camelCase ends.
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


def words_of(name: str) -> list[str]:
    """The words of a name in lower case, from snake_case, camelCase or plain words."""
    return [word.lower() for word in _WORD.findall(_HUMP.sub(" ", name))]


@lru_cache(1024)
def _suggests_a_label(stem: str) -> bool:
    if stem.strip() in NUMBER_SIGNS:
        return True
    return any(word in _LABEL_WORDS or word.endswith(("id", *ID_ENDINGS)) for word in words_of(stem))


def may_name_a_label(names: Sequence[str]) -> set[int]:
    """The positions of the names that suggest a label."""
    # A wide table's names mostly differ only in their numbers, so each stem is looked at once.
    stems = re.sub(r"\d+", "0", "\0".join(names)).split("\0")
    suggestive = set(filter(_suggests_a_label, set(stems)))
    if not suggestive:
        return set()
    return {position for position, stem in enumerate(stems[: len(names)]) if stem in suggestive}


_TOTAL = r"(?:grand |sub[- ]?)?total(?:s|e|es)?|sous-total|totaal|summe|zwischensumme|(?:ins)?gesamt|итого|всего"
_MEAN = r"mean|average|avg|median|moyenne|media|média|promedio|mittelwert|durchschnitt"
_IN_CJK = r"[合小総总]計|[合小总]计|平均|합계|소계"
_ALONE = rf"\W*(?:{_TOTAL}|{_MEAN}|sum|計|{_IN_CJK})\W*"
#: A row's name that says that it sums up others, and nothing else.
PLAIN_SUMMARY = re.compile(rf"(?i){_ALONE}")
#: A row's name that says that it sums up others, and perhaps also which, as "North - Total" does.
SUMMARY = re.compile(
    rf"(?i){_ALONE}|\W*(?:{_TOTAL}|{_MEAN})\W.{{0,40}}|"
    rf".{{0,40}}\W(?:{_TOTAL}|{_MEAN})\W*|.{{0,20}}(?:{_IN_CJK})"
)
#: A row's name that stands for a whole, such as "All" or "World", so that the row may sum up others.
WHOLE = re.compile(
    r"(?i)\W*(?:(?:all|overall|both|whole|entire)(?: \w+){0,2}|world|global|national|nationwide|ensemble|σ|∑)\W*|"
    r"全国|全体|전국"
)
#: The names among SUMMARY and WHOLE that hardly ever name an observation, as "Media" and "All Saints" may.
PLAIN_MEAN = re.compile(
    rf"(?i)(?!\W*media\W*$)(?:{_ALONE}|.{{0,40}}\W(?:total|average|avg|mean)\W*|\W*(?:total|average|avg|mean)\W.{{0,40}})|"
    r"\W*(?:all|overall|world|national|nationwide|ensemble)\W*|全国|全体|전국"
)

#: A list of countries has some of these.
COUNTRIES = re.compile(
    r"(?:.*,)?(?:Germany|France|Italy|Spain|China|India|Japan|Brazil|Canada|Mexico|Nigeria|Egypt|Australia|DEU?|FRA?|ITA?)"
)
#: Groups of countries, as the World Bank, Eurostat, the OECD and the UN list them among the countries.
UNIONS = re.compile(
    r"(?i)world|european union.*|euro area.*|oecd( members| total| - \w+)?|"
    r"(?:.*,)?(?:EU(?:15|25|27|28)|EA(?:1[2-9]|20))(?:_20\d\d)?|(?:.*,)?(?:EEA3\d(?:_20\d\d)?|EFTA)"
)
_CONTINENTS = r"africa|asia|europe|oceania|americas?"
#: Continents and other groups of countries, which count as totals only in a list that has one of the UNIONS.
REGIONS = re.compile(
    rf"(?i)(?:(?:sub-saharan|latin|north|northern|(?!south africa)south|southern|east|eastern|west|western|central|"
    rf"middle|south-?east(?:ern)?) )?(?:{_CONTINENTS})(?: (?:&|and|eastern|western|\().*)?|middle east.*|"
    r"arab (?:world|states)|"
    r".*(?:[ -]income|small states|demographic dividend|countries|affected situations)\b.*|(?:ibrd|ida) .*|"
    r"small (?:island developing )?states|not classified|(?:latin america|east asia).*|.* human development|"
    r"organi[sz]ation for economic.*"
)

#: Whatever SUMMARY, WHOLE or UNIONS matches holds one of these.
_STEMS = _set_of(
    "tot sum gesamt итого всего mean av med méd moy mittel durch 計 计 平均 계 all both whole entire world global "
    "nation ensemble σ ∑ 全 전국 eu ea efta oecd"
)


def may_name_a_summary(names: str) -> bool:
    """A quick test of whether any of the names in a text could match SUMMARY, WHOLE or UNIONS."""
    folded = names.lower()
    return any(stem in folded for stem in _STEMS)
