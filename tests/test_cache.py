import numpy as np

from tissuedomains.core.cache import Cache


def test_an_entry_that_is_damaged_anywhere_is_computed_again(tmp_path):
    calls = []

    def fetch():
        arrays = Cache(tmp_path).fetch(
            lambda: "key", lambda: calls.append(1) or {"a": np.arange(3)}
        )
        assert {name: one.tolist() for name, one in arrays.items()} == {"a": [0, 1, 2]}

    fetch()
    fetch()
    assert len(calls) == 1
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    damaged = [whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in range(0, len(whole), 3)]
    for content in [b"", whole[:-1], *damaged]:
        path.write_bytes(content)
        fetch()
    assert len(calls) == 3 + len(damaged)
