import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from servotwin_core.errors import InputError
from servotwin_core.schema import Number, Section, read_json, read_yaml, validate


@pytest.mark.parametrize("read", [read_json, read_yaml])
def test_fifty_levels_are_read_and_one_more_is_refused(tmp_path, read):
    path = tmp_path / "deep"
    path.write_text(text := '{"a": [' * 25 + "1" + "]}" * 25)
    assert read(path) == json.loads(text)
    path.write_text(f"[{text}]")
    with pytest.raises(InputError, match="the limit is 50 levels"):
        read(path)


def chain(links, copies):
    return "k0: &k0 [1]\n" + "".join(f"k{k + 1}: &k{k + 1} [{f'*k{k},' * copies}]\n" for k in range(links))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (chain(12, 9), "limit of 100,000 values"),
        (chain(60, 1), "limit is 50 levels"),
        ("&a [*a]", "contains it"),
        ("[[1]]: 2", "not valid YAML"),
        ("a: !!bool maybe", "not valid YAML"),
        ("%YAML 1.9\n---\na: 1", "not valid YAML"),
    ],
    ids=lambda value: value[:20],
)
def test_yaml_that_cannot_be_used_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=f"a.yaml: .*{cause}"):
        read_yaml(tmp_path / "a.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_too_many_values_are_refused_by_the_quick_count(tmp_path, encoding):
    (tmp_path / "a.yaml").write_text("- 1\n" * 100_000, encoding)
    with pytest.raises(InputError, match=r"limit of 100,000 values$"):
        read_yaml(tmp_path / "a.yaml")


def test_aliases_and_merges_are_written_out(tmp_path):
    (tmp_path / "a.yaml").write_text("a: &a {p: 1}\nb: {<<: *a, d: 2}")
    assert read_yaml(tmp_path / "a.yaml") == {"a": {"p": 1}, "b": {"p": 1, "d": 2}}


VALUES = st.recursive(
    st.none() | st.integers() | st.text("a:#&* "),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("ab"), inner),
    max_leaves=10,
)


@given(VALUES)
def test_both_readers_give_back_what_json_wrote(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "value.json"
    path.write_text(json.dumps(value))
    assert read_json(path) == read_yaml(path) == value


@pytest.mark.parametrize(
    ("read", "content", "cause"),
    [
        (read_json, b" \n", "the file is empty"),
        (read_json, b'{"a": 1,\n}', "line 2.*remove the comma"),
        (read_json, b'{"a": [1,]}', "remove the comma"),
        (read_json, b'// note\n{"a": 1}', "no comments"),
        (read_json, b"{'a': 1}", "double quotes"),
        (read_json, '{"a": \u201cb\u201d}'.encode(), "double quotes"),
        (read_json, b'{"a": 0,5}', "decimal point"),
        (read_json, b'{"a": [1', "cut short"),
        (read_json, b'{"a": "\xe9"}', "not UTF-8"),
        (read_yaml, b"a: \xe9t", "not UTF-8"),
        (read_yaml, b"a: \x1b", "control character 0x1b"),
        (read_yaml, b"a:\n\tb: 1", "line 2.*not tabs"),
        (read_yaml, "a:\xa01\nb: 2".encode(), "line 2.*no-break space"),
        (read_yaml, b"a: 1\nb: 2\na: 3", 'line 3.*duplicate key "a"'),
        (read_yaml, b'a: "open\nb: 2\n', "quoted scalar, from line 1"),
    ],
)
def test_a_slip_of_typing_is_named_in_one_line(tmp_path, read, content, cause):
    (tmp_path / "typed").write_bytes(content)
    with pytest.raises(InputError, match=rf"\A.*typed: .*{cause}.*\Z"):
        read(tmp_path / "typed")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "lines, but it is empty"), ("a:", "a: .*it is empty"), ("a: 0,5", "decimal point")],
)
def test_an_empty_value_or_a_decimal_comma_is_named(tmp_path, text, cause):
    class File(Section):
        a: Number

    (path := tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        validate(File, read_yaml(path), path)


@given(st.text("a1:,-[]{}\"'&*!%#|> \t\n", max_size=20), st.sampled_from([read_json, read_yaml]))
@pytest.mark.filterwarnings("ignore")
def test_any_text_is_read_or_refused_with_the_files_name(tmp_path_factory, text, read):
    (path := tmp_path_factory.getbasetemp() / "any").write_text(text)
    try:
        read(path)
    except InputError as error:
        assert str(error).startswith(f"{path}: ")
