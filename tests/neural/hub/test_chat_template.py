"""The sandbox of chat templates, beside that of transformers."""

from dataclasses import dataclass
from types import MappingProxyType

import numpy as np
import pytest
from jinja2 import TemplateError

from beamstar.neural.hub.chat_template import render


@dataclass
class Call:
    name: str


def ours(template, messages):
    return render(template, messages, {}, add_generation_prompt=False, continue_final_message=False)


def theirs(template, messages):
    utilities = pytest.importorskip("transformers.utils.chat_template_utils")
    pytest.importorskip("transformers", minversion="5.27")
    return utilities.render_jinja_template([messages], chat_template=template)[0][0]


@pytest.mark.parametrize("renderer", [ours, theirs])
@pytest.mark.parametrize(
    "template",
    [
        "{{ dict.update(messages[0], content='changed') }}",
        "{{ dict.mro() }}",
        "{{ dict.fromkeys.__self__.mro() }}",
        "{{ namespace(__class__=1) }}",
        "{{ namespace({'_private': 1}) }}",
        "{% set n = namespace() %}{% set n.__html__ = 1 %}",
        "{{ messages.append(1) }}",
        "{{ messages[0].audio.fill(0) }}",
        "{{ messages[0].call.audio.fill(0) }}",
    ],
)
def test_a_template_reaches_only_data(renderer, template):
    audio = np.ones(2)
    message = {"role": "user", "content": "Hi", "audio": audio, "call": {"audio": audio}}
    with pytest.raises(TemplateError):
        renderer(template, [message])
    assert message["content"] == "Hi" and audio.all()


@pytest.mark.parametrize("renderer", [ours, theirs])
def test_what_templates_use_still_works(renderer):
    template = (
        "{% set n = namespace({'a': 1}, self=2) %}{% set n.a = n.a + n.self %}{{ n.a }} "
        "{{ dict(b=1) }} {{ dict.fromkeys('c') }} {{ messages[0].extra }}"
    )
    extra = [Call("f"), np.bool_(False), MappingProxyType({"d": np.ones(1)})]
    assert renderer(template, [{"role": "user", "content": "Hi", "extra": extra}]) == (
        "3 {'b': 1} {'c': None} [{'name': 'f'}, False, {'d': '<ndarray>'}]"
    )
