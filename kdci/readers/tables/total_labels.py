"""The labels with which reports, pivot tables and tills mark a row of totals."""

import re
from enum import IntEnum
from functools import lru_cache

from kdci.text import normalize_label

# These never name an order, an item or a category.
_DEFINITE_TEXT = """
    grand_total grandtotal sub_total subtotal subtotals sum_total total_general total_général
    total_geral total_generale totale_complessivo totale_generale sous_total subtotale subtotaal
    eindtotaal gesamtergebnis gesamtsumme zwischensumme teilergebnis endsumme totalsumma delsumma
    totalsum delsum suma_końcowa celkový_součet mezisoučet végösszeg genel_toplam ara_toplam
    общий_итог подытог 总计 總計 総計 小计 小計 총합계 소계
"""
# These may also be a part of a label, as in Excel's "North Total".
_KEYWORD_TEXT = """
    total totals totale totales totali totais totaux totaal totalt totalen sum summe summen
    summa suma soma somma somme gesamt insgesamt ergebnis ialt i_alt yhteensä kokku kopā viso razem
    ogółem łącznie celkem součet spolu összesen ukupno skupaj toplam jumlah tổng tổng_cộng σύνολο
    итого итог всего разом всього усього общо المجموع الإجمالي مجموع סה_כ รวม 合计 合計 汇总 集計
    합계 총계
"""
_DEFINITE_LABELS = frozenset(_DEFINITE_TEXT.split())
_KEYWORDS = _DEFINITE_LABELS.union(_KEYWORD_TEXT.split())
LABELS = _KEYWORDS | {"all", "overall", "summary", "result", "average", "mean", "count"}


class LabelStrength(IntEnum):
    NONE = 0
    PARTIAL = 1  # a keyword with other words, as in "Total 2024" but also "Colgate Total"
    EXACT = 2
    DEFINITE = 3


@lru_cache(1024)
def classify_label(text: str) -> LabelStrength:
    words = re.findall(r"[^\W_]+", normalize_label(text).lower())
    label = "_".join(words)
    if label in LABELS:
        return LabelStrength.DEFINITE if label in _DEFINITE_LABELS else LabelStrength.EXACT
    # Chinese and Japanese have no spaces, and their keywords have two characters.
    affixes = {*words[:1], *words[-1:], "_".join(words[:2]), label[:2], label[-2:]}
    return LabelStrength.NONE if affixes.isdisjoint(_KEYWORDS) else LabelStrength.PARTIAL


def list_label_affixes() -> set[bytes]:
    """Return three bytes for each way in which a label may start or end."""
    spellings = {
        spelling.encode()
        for label in LABELS
        for text in [label.replace("_", " ")]
        for spelling in (text, text.upper(), text.capitalize())
    }
    return {affix for spelling in spellings for affix in (spelling[:3], spelling[-3:])}
