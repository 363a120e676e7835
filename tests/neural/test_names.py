import pytest

from beamstar import BeamstarError, load_model
from beamstar.neural.names import locate, qualified


@pytest.mark.parametrize("repository", ["gpt2", "some/model"])
@pytest.mark.parametrize("subfolder", [None, "a", "a/b"])
@pytest.mark.parametrize("revision", [None, "v1.0", "refs/pr/7"])
def test_a_name_holds_a_subfolder_and_a_revision(repository, subfolder, revision):
    name = qualified(f"hf:{repository}", subfolder, revision)
    assert locate(name) == (repository, subfolder or "", revision)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("default", {"revision": "v1"}, "are for hf:NAME"),
        (".", {"revision": "v1"}, "a folder has no revisions"),
        (".", {"subfolder": "absent"}, "has no subfolder absent"),
        ("hf:some/model@v1", {"revision": "v2"}, "names a revision already"),
        ("hf:some/model", {"subfolder": "../other"}, "cannot hold"),
        ("hf:some/model", {"revision": 3}, "revision must be text"),
    ],
)
def test_a_place_that_cannot_be_is_refused(name, options, cause):
    with pytest.raises(BeamstarError, match=cause):
        load_model(name, **options)
