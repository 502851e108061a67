import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from servotwin_core.errors import InputError
from servotwin_core.schema import read_json, read_yaml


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
