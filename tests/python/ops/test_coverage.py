from pathlib import Path

import pytest

import harness


def test_every_variant_has_been_compared_and_checked(request):
    ran = {item.path for item in request.session.items}
    is_whole = ran >= set(Path(__file__).parent.glob("test_*.py")) and not request.config.option.keyword
    if not is_whole or hasattr(request.config, "workerinput"):
        pytest.skip("it needs all of the ops' tests to run in one process")
    # The checker cannot run inline PTX. test_hopper.py compares those variants where there is such a GPU.
    portable = {(op, variant) for op, variant in harness.builtin_variants() if variant != "hopper"}
    assert sorted(portable - harness.checked_variants) == []
