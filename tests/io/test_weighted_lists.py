"""A list of boosts gives the same phrases and weights however it is saved."""

import pytest

from beamstar import BeamstarError
from beamstar.io.inputs.weighted_lists import read_weighted_list

WEIGHTS = {"Catelyn": 12, "Boeing 747": 7.5, "John 3:16": None}


@pytest.fixture
def read(tmp_path):
    def read(content, name="names.txt"):
        (tmp_path / name).write_text(content)
        return read_weighted_list(tmp_path / name, 100)

    return read


@pytest.mark.parametrize(
    "content",
    [
        "Catelyn, 12\nBoeing 747, 7.5\n\nJohn 3:16\n",
        "# Our names\nCatelyn\t12\nBoeing 747\t7.5\nJohn 3:16\t\n",
        "Catelyn:12\nBoeing 747: 7.5\nJohn 3:16",
        "- Catelyn: 12\n- Boeing 747: 7.5\n- John 3:16",
        '"Catelyn";"12"\n"Boeing 747";"7,5"\n"John 3:16";',
        "id,Weight,name\n1,12,Catelyn\n2,7.5,Boeing 747\n3,,John 3:16\n",
        "```csv\nname,weight\nCatelyn,1.2E+01\nBoeing 747,7.5\nJohn 3:16,\n```\n",
        "Our names;\n;\nspelling;boost\nCatelyn;12\nBoeing 747;7,5\nJohn 3:16;\n",
        '{"Catelyn": 12, "Boeing 747": 7.5, "John 3:16": null}',
        '{"boosts": {"Catelyn": 12, "Boeing 747": 7.5, "John 3:16": null}}',
        "[('Catelyn', 12), ('Boeing 747', 7.5), 'John 3:16']",
        '{"text": "Catelyn", "weight": 12}\n{"text": "Boeing 747", "weight": 7.5}\n'
        '{"text": "John 3:16"}',
    ],
)
def test_weights_in_any_form(read, content):
    assert read(content) == WEIGHTS


@pytest.mark.parametrize(
    "content",
    [
        "Catelyn\nBoeing 747\nJohn 3:16",
        "name,count\nCatelyn,12\nBoeing 747,500\nJohn 3:16,1",
        '["Catelyn", "Boeing 747", "John 3:16"]',
    ],
)
def test_other_numbers_are_no_weights(read, content):
    assert read(content) == dict.fromkeys(WEIGHTS)


@pytest.mark.parametrize(
    "content", ["Blade Runner: 2049", "Blade Runner\t-3", "name,weight\nBlade Runner,high"]
)
def test_a_bad_weight_is_named(read, content):
    with pytest.raises(BeamstarError, match="weight of 'Blade Runner' must be a number from 0 to"):
        read(content)


def test_quotes_keep_a_number_in_the_phrase(read):
    assert read('"Blade Runner: 2049"\n1,500') == {"Blade Runner: 2049": None, "1,500": None}
