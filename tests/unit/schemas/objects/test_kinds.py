from dataclasses import fields, replace
from typing import get_args, get_type_hints

import pytest
from pydantic.alias_generators import to_camel

from covey.schemas import Secret, Service
from covey.schemas.objects.kind_info import KindInfo, written_by_users
from covey.schemas.objects.kinds import KINDS, MANIFESTS, PARTS, RESOURCES


def test_every_kind_has_metadata_as_its_first_part():
    assert {parts[0] for parts in PARTS.values()} == {"metadata"}


def test_no_two_kinds_share_a_word():
    words = [w for r in RESOURCES.values() for w in (r.singular, r.plural, *r.short_names)]
    assert len(words) == len(set(words))


def test_every_column_leads_to_a_field():
    for kind, resource in RESOURCES.items():
        for column in resource.columns:
            shape = kind
            for step in column.path.split("."):
                hints = {to_camel(name): hint for name, hint in get_type_hints(shape).items()}
                assert step in hints, f"{column.path} is not a path in a {kind.__name__}'s JSON"
                shape, *_ = get_args(hints[step]) or [hints[step]]  # It may be `X | None`.


def test_a_manifest_has_the_name_and_the_spec_of_its_kind():
    for name, manifest in MANIFESTS.items():
        assert {each.name: each.default for each in fields(manifest)}["kind"] == name
        written, stored = (get_type_hints(each)["spec"] for each in (manifest, KINDS[name]))
        assert (written is stored) == (name not in ("Secret", "Config"))  # No object has a value.


def test_a_description_that_cannot_work_is_refused():
    with pytest.raises(TypeError, match="Secret has no part status"):
        KindInfo(Secret, written_by_users(status="status"))
    for change in ({"write": None}, {"namespaced": False}):
        with pytest.raises(TypeError, match="need `write` and a namespace"):
            replace(RESOURCES[Service], **change)
