"""Text, chat templates and conversations."""

import json
from datetime import datetime

import metalloid
import pytest
import text_folders
from metalloid.llm import Tokenizer
from text_folders import BEGIN, END, TEMPLATE, TURN, byte_fallback, byte_level, save_speaker, save_tokenizer

HELLO = [{"role": "user", "content": "hello"}]


def load(folder):
    return metalloid.llm.load(folder, "cpu")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return load(save_tokenizer(text_folders.random_model().save(tmp_path_factory.mktemp("text"))))


def rendered(folder, messages=HELLO, **variables):
    tokenizer = Tokenizer(folder)
    return tokenizer.decode(tokenizer.apply_chat_template(messages, **variables), skip_special_tokens=False)


def test_text_gives_text(tmp_path):
    script = save_speaker(tmp_path, " a é😀!")
    model = load(tmp_path)
    generation = model.stream("go")
    assert list(generation) == [" a", " ", "é", "😀", "!"]
    assert (generation.tokens, generation.finish) == ([*script, END], "stop_token")
    assert model.generate(["go", "on", [5]], [9, 2, 1]) == [" a é😀!", " a ", script[:1]]
    assert model.generate("go", stop_tokens=[script[-1]]) == " a é😀"
    assert model.generate("go", 3) == " a \ufffd"
    # For ids, only the model's own stop tokens apply.
    assert len(model.generate([5], 20)) == 20


def test_a_continuation_keeps_its_first_space(tmp_path):
    save_speaker(tmp_path, "am", byte_fallback())
    model = load(tmp_path)
    assert model.generate("i") == model.generate("ié") == " am"
    assert model.chat().send("i") == model.generate(HELLO, None) == "am"
    assert model.generate([HELLO, "i"]) == ["am", " am"]


def test_cancelling_keeps_text_that_was_held_back(tmp_path):
    save_speaker(tmp_path, "é", repeats=True)
    generation = load(tmp_path).stream(["one", "two"])
    assert next(generation) == (0, "é")
    generation.cancel()
    assert list(generation) == [(1, "\ufffd")]


@pytest.mark.parametrize("make", [byte_level, byte_fallback])
def test_pieces_join_to_the_whole(tmp_path, make):
    tokenizer = make()
    model = load(save_tokenizer(text_folders.random_model().save(tmp_path), tokenizer))
    generation = model.stream(["it"] * 8, 300, temperature=20, seed=range(8), stop_tokens=[])
    texts = ["it"] * 8
    for index, piece in generation:
        assert piece
        texts[index] += piece
    assert texts == [tokenizer.decode(tokenizer.encode("it").ids + tokens) for tokens in generation.tokens]


def test_encoding(tmp_path):
    saved = byte_level()
    saved.enable_truncation(4)
    saved.enable_padding(length=50)
    listed = {"263": {"content": "<tool>", "special": False}}
    tokenizer = Tokenizer(save_tokenizer(tmp_path, saved, added_tokens_decoder=listed))
    tokens = tokenizer.encode("naïve <tool><turn>")
    assert (tokens[0], tokens[-2:], tokenizer.decode(tokens)) == (BEGIN, [263, TURN], "naïve <tool>")
    with pytest.raises(ValueError, match="not valid Unicode at character 1"):
        tokenizer.encode("a\udc80")
    with pytest.raises(ValueError, match="-1 is out of range"):
        tokenizer.decode([-1])


def test_a_template_has_one_first_token(tmp_path):
    save_tokenizer(tmp_path, bos_token={"__type": "AddedToken", "content": "<s>"})
    assert rendered(tmp_path, opening="so") == "<s><turn>user: hello</s><turn>so"
    assert rendered(tmp_path, add_generation_prompt=False) == "<s><turn>user: hello</s>"


def test_where_a_template_is_found(tmp_path):
    with pytest.raises(ValueError, match="has no chat template"):
        rendered(save_tokenizer(tmp_path, chat_template=None))
    (tmp_path / "chat_template.json").write_text('{"chat_template": "json"}')
    assert rendered(tmp_path) == "json"
    named = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "plain"}]
    save_tokenizer(tmp_path, chat_template=named)
    assert (rendered(tmp_path), rendered(tmp_path, tools=[{}])) == ("plain", "tools")
    with pytest.raises(ValueError, match="no default chat template, only tool_use"):
        rendered(save_tokenizer(tmp_path, chat_template=named[:1]))
    (tmp_path / "chat_template.jinja").write_bytes(b"\xef\xbb\xbfa\r\nb\r\n")
    assert rendered(tmp_path) == "a\nb"


FEATURES = [
    ("  {% if true %}\nx\n  {% endif %}\ny", "x\ny"),
    ("{{ {'b': '<é>', 'a': 1} | tojson }}", '{"b": "<é>", "a": 1}'),
    ("{{ [1] | tojson(indent=1) }}", "[\n 1\n]"),
    (
        "{% for i in range(9) %}{% if i == 1 %}{% continue %}{% elif i > 2 %}{% break %}{% endif %}{{ i }}{% endfor %}",
        "02",
    ),
    ("{% for m in messages %}{% generation %}{{ m.content }}{{ loop.index }}{% endgeneration %}{% endfor %}", "hello1"),
    ("{% set n = namespace(x=1) %}{% for m in messages[::-1] %}{% set n.x = 2 %}{% endfor %}{{ n.x }}", "2"),
    ("{{ tools is none }} {{ enable_thinking is defined }} {{ pad_token }}", "True False "),
]


@pytest.mark.parametrize(("template", "text"), FEATURES)
def test_what_templates_use(tmp_path, template, text):
    assert rendered(save_tokenizer(tmp_path, chat_template=template)) == text


def test_a_template_knows_the_date(tmp_path):
    before = datetime.now().year
    assert before <= int(rendered(save_tokenizer(tmp_path, chat_template="{{ strftime_now('%Y') }}"))) <= before + 1


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ raise_exception('roles must alternate') }}", "refuses these messages: roles must alternate"),
        ("{{ messages.append(1) }}", "sandbox"),
        ("{{ raise_exception.__globals__['json'] }}", "sandbox"),
        ("{% include 'tokenizer.json' %}", "no loader"),
        ("\n{% if %}", "tokenizer_config.json has an error in its line 2"),
        ("{{ 1 + messages }}", "tokenizer_config.json failed: TypeError"),
        ("{{" + "(" * 2000 + "1" + ")" * 2000 + "}}", "nested too deeply"),
        ("\n", "is empty"),
        (7, "chat_template is not a string"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_template_fails_with_a_message(tmp_path, template, message):
    with pytest.raises(ValueError, match=message):
        rendered(save_tokenizer(tmp_path, chat_template=template))


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json"])
def test_a_damaged_file_is_named(tmp_path, name):
    path = save_tokenizer(tmp_path) / name
    whole = path.read_bytes()
    for damaged in (whole[:50], b"", b"[]", b"\xff"):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=f"{name} cannot be read"):
            Tokenizer(tmp_path)
    path.write_bytes(b"\xef\xbb\xbf" + whole)
    assert rendered(tmp_path) == "<s><turn>user: hello</s><turn>"


def test_a_chat_reuses_its_cache(model):
    chat = model.chat("be brief", opening="assistant: ")
    expected = [{"role": "system", "content": "be brief"}]
    known = 0
    for text in ("one", "two", "three"):
        expected.append({"role": "user", "content": text})
        prompt = model.tokenizer.apply_chat_template(expected, opening="assistant: ")
        reply = model.tokenizer.decode(model.generate(prompt, 8, stop_tokens=[END]))
        expected.append({"role": "assistant", "content": reply})
        generation = chat.stream(text, 8)
        assert "".join(generation) == reply
        assert chat.messages == expected
        assert generation.statistics.reused_tokens >= known
        known = len(prompt)


def test_a_chat_loses_nothing(tmp_path):
    save_speaker(tmp_path, "WXYZ", max_position_embeddings=200)
    chat = load(tmp_path).chat()
    assert chat.send("one") == "WXYZ"
    before = json.dumps(chat.messages)
    with pytest.raises(ValueError, match="context"):
        chat.send("long " * 100)
    with pytest.raises(TypeError, match="text must be a str"):
        chat.send(HELLO)
    with pytest.raises(KeyboardInterrupt), chat.stream("two") as generation:
        next(generation)
        raise KeyboardInterrupt
    assert json.dumps(chat.messages) == before

    generation = chat.stream("three")
    next(generation)
    generation.cancel()
    generation.cancel()
    assert [message["content"] for message in chat.messages] == ["one", "WXYZ", "three", "W"]


def test_a_reply_that_is_left_unfinished(tmp_path):
    save_speaker(tmp_path, "WXYZ")
    chat = load(tmp_path).chat()
    chat.stream("never read")
    left = chat.stream("one")
    next(left)
    next(chat.stream("two"))
    assert (left.finish, [message["content"] for message in chat.messages]) == ("cancelled", ["one", "W"])
    chat.messages.clear()
    chat.send("three")
    assert [message["content"] for message in chat.messages] == ["three", "WXYZ"]


@pytest.mark.slow
@pytest.mark.parametrize("template", [TEMPLATE, *(template for template, _ in FEATURES)])
@pytest.mark.parametrize("make", [byte_level, byte_fallback])
def test_templates_match_transformers(tmp_path, template, make):
    transformers = pytest.importorskip("transformers")
    save_tokenizer(tmp_path, make(), chat_template=template)
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path)
    expected = theirs.apply_chat_template(HELLO, add_generation_prompt=True, return_dict=True, opening="é")
    assert Tokenizer(tmp_path).apply_chat_template(HELLO, opening="é") == expected["input_ids"]


@pytest.mark.slow
def test_a_real_chat_matches_transformers(smollm):
    transformers = pytest.importorskip("transformers")
    tokenizer = transformers.AutoTokenizer.from_pretrained(smollm)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(smollm).float()
    model = metalloid.llm.load(smollm, "cpu", "float32")
    text = "Größe: 12,345 日本語 😀\n\n  x"
    assert model.tokenizer.encode(text) == tokenizer.encode(text)

    chat = model.chat()
    for question in ("Write 'café' in Japanese.", "And in French?"):
        messages = [*chat.messages, {"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=True, return_tensors="pt"
        )
        [tokens] = prompt["input_ids"].tolist()
        assert model.tokenizer.apply_chat_template(messages) == tokens
        answer = theirs.generate(**prompt, max_new_tokens=20, do_sample=False)[0, len(tokens) :]
        assert chat.send(question, 20) == tokenizer.decode(answer, skip_special_tokens=True)
