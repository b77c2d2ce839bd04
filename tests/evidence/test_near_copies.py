import random

from hypothesis import given
from hypothesis import strategies as st

from octopus_check.backend.reference_text import reference_text
from octopus_check.evidence.corpus.near_copies import originals


@given(st.lists(st.text(max_size=60), max_size=8))
def test_an_exact_copy_has_the_original_of_its_text(texts):
    found = originals([*texts, *texts])
    assert all(found[original] == original <= place for place, original in enumerate(found))
    assert max(found, default=-1) < len(texts)


def test_real_passages_are_distinct_and_their_edited_copies_are_not():
    texts, draw = list(reference_text()), random.Random(0)
    edited = [" ".join("x" if draw.random() < 0.03 else word for word in text.upper().split()) for text in texts]
    found = originals(texts + edited)
    assert found[: len(texts)] == list(range(len(texts)))
    assert sum(original == place for place, original in enumerate(found[len(texts) :])) > 0.95 * len(texts)


def test_a_form_is_one_text_whatever_its_numbers_in_any_script():
    forms = [f"Order {number}: we sell {number * 7} kinds of costumes." for number in range(50)]
    assert set(originals(forms)) == {0}
    assert originals(["先把洋葱切碎再用黄油炒香", "先把洋葱切碎再用黄油炒熟", "今天的天气很好"]) == [0, 0, 2]
