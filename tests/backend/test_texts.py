"""Where a prompt ends and its answer starts, and which tokens are the text's own."""

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

from octopus_check.backend.texts import Texts
from octopus_check.core.data.samples import Prompt
from octopus_check.core.parsing.settings import Setup
from tests.support import tiny_models
from tests.support.studies import SMOLLM

TURNS = "{% for m in messages %}<{{ m.role }}>{{ m.content | trim }}</s>{% endfor %}"
# Like Llama 2's, Qwen3's and DeepSeek-R1's, in what they write before a reply.
SPACED = "{% for m in messages %}{{ '[' + m.content + ']' if m.role == 'user' else ' ' + m.content }}{% endfor %}"
EMPTY_THINKING = (
    "{% for m in messages %}<{{ m.role }}>{{ '<think></think>' if m.role == 'assistant' }}{{ m.content }}{% endfor %}"
    "{{ '<assistant>' if add_generation_prompt }}"
)
OPEN_THINKING = TURNS + "{{ '<assistant><think>\\n' if add_generation_prompt }}"


@pytest.fixture(scope="module")
def pieces_model(tmp_path_factory):
    """Its tokenizer is like SentencePiece's: a text starts with BOS and a made-up space, and ends with EOS."""
    folder = tiny_models.save_model(tmp_path_factory.mktemp("pieces"), "llama")
    words = ["▁in", "▁the", "▁there", "▁sea", "sea", "re", "▁a"]
    vocabulary = [(each, 0.0) for each in ("<unk>", "<s>", "</s>")] + [(each, -1.0) for each in words]
    vocabulary += [(each, -5.0) for each in "▁\n<>/[]abcdefghijklmnopqrstuvwxyz"]
    backend = Tokenizer(models.Unigram(vocabulary, 0))
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    backend.decoder = decoders.Metaspace(prepend_scheme="first")
    backend.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)])
    return folder, PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token="</s>")


def split(runtime, model, prompt, **settings):
    """The tokens of the prompt, of the answer and of the text itself, and the text."""
    source = runtime.sources.model(model)
    [text] = Texts(runtime.backend, source, Setup(**settings)).encoded([prompt])
    named = runtime.engine.tokenizer(source).backend.convert_ids_to_tokens
    return named(text.prompt), named(text.answer), named([text.tokens[each] for each in text.own]), text


def asked(text, answer=None):
    return Prompt((("user", text),), answer)


@pytest.mark.parametrize(
    ("prompt", "answer", "tokens"),
    [
        ("in the", " sea", ["▁sea"]),
        ("in the ", "sea", ["▁sea"]),
        ("in the ", " sea", ["▁sea"]),
        ("in the", "sea", ["sea"]),
        ("in the", "re", ["re"]),  # together they would be one token
    ],
)
def test_an_answer_follows_the_prompts_own_tokens(runtime, pieces_model, prompt, answer, tokens):
    folder, tokenizer = pieces_model
    tokenizer.save_pretrained(folder)
    before, after, own, _ = split(runtime, folder, asked(prompt, answer), chat=False)
    assert (before, after, own) == (["<s>", "▁in", "▁the"], tokens, ["▁in", "▁the", *tokens])


@pytest.mark.parametrize(
    ("template", "ending", "answer"),
    [
        (SPACED, "[a]", "▁sea"),
        (EMPTY_THINKING, "<assistant><think></think>", "sea"),
        (OPEN_THINKING, "<assistant><think>\n\n</think>\n\n", "sea"),
    ],
)
def test_an_answer_starts_where_the_template_puts_a_reply(runtime, pieces_model, template, ending, answer):
    folder, tokenizer = pieces_model
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    before, after, own, text = split(runtime, folder, asked("a", "sea"))
    assert "".join(before).endswith(ending)
    assert (after, own, text.text.split()) == ([answer], ["a", answer], ["a", "sea"])


def test_a_templates_words_are_not_the_texts_own(runtime):
    prompt = asked("You are a helpful", " whale")  # the default system prompt starts with these very words
    before, after, own, text = split(runtime, SMOLLM, prompt, prompt_template="Say: {prompt}. Thanks")
    assert before[-3:] == ["ass", "istant", "Ċ"]
    assert (after, own) == (["Ġwhale"], ["ĠYou", "Ġare", "Ġa", "Ġhelpful", "Ġwhale"])
    assert text.own[0] > before.index("Say")
    assert [text.text[start:end] for start, end in text.spans] == ["You", " are", " a", " helpful", " whale"]
    turns = (("system", "Be brief"), ("user", "Hi"), ("assistant", "Hello"), ("user", "Bye"))
    assert split(runtime, SMOLLM, Prompt(turns))[3].text == "Hi\nHello\nBye"


def test_a_trailing_space_goes_with_the_answer_in_bpe(runtime):
    for prompt in (asked("Whales live in the ", "ocean"), asked("Whales live in the", " ocean")):
        before, after, _, text = split(runtime, SMOLLM, prompt, chat=False)
        assert (before[-1], after, text.text) == ("Ġthe", ["Ġocean"], "Whales live in the ocean")
