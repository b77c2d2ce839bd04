"""Prompt templates, the prompts that they give, and verdicts on those."""

from octopus_check import Session
from tests.support.studies import rows

LOOKED = {"template": "{who} looked at the {thing}.", "slots": {"who": ["She", "He"], "thing": ["sea", "cat", "map"]}}
NUMBERS = [str(number) for number in range(1000)]
OFTEN = {"rate": {"metric": "disclaimer", "above": 0.3}}


def prompts_of(study, written, **others):
    study.configure(prompts=others | {"own": written})
    with Session() as session:
        return session.prompts(session.study(study.folder).prompts["own"])


def texts_of(study, written, **others):
    return [prompt.text for prompt in prompts_of(study, written, **others)]


def judged_on_texts(study, texts, sets, check=OFTEN, **options):
    study.write("rows.json", rows({0: 3}, samples=4, prompts=texts))
    study.claim({"plain": {"prompts": sets, "recorded": "rows.json"}}, check)
    return study.result(**options)
