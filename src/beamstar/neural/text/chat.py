"""Conversations, and the model's template that turns one into a prompt."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TypeAlias, TypeGuard

from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.neural.settings import Settings
from beamstar.neural.text.pretrained import PretrainedTokenizer

Message: TypeAlias = Mapping[str, object]
"""One turn, such as `{"role": "user", "content": "Hello"}`."""


def is_conversation(input: object) -> TypeGuard[Sequence[Message]]:
    return isinstance(input, list | tuple) and any(isinstance(each, Mapping) for each in input)


class ChatTemplate:
    """The settings' `system` starts each conversation that has no system message of its own."""

    def __init__(self, tokenizer: PretrainedTokenizer | None, settings: Settings) -> None:
        if tokenizer is None:
            raise BeamstarError("chat needs a tokenizer: pass tokenizer= to load_model")
        if not tokenizer.chat_template:
            raise BeamstarError(
                "this model has no chat template: give it plain text, without messages, chat "
                "(--chat) or system (--system), or choose an instruction-tuned model that has one"
            )
        self._tokenizer, self._system = tokenizer, settings.system
        self._arguments = dict(settings.chat_template_kwargs or {})

    def check(self) -> None:
        """Fail if the template does, and name the arguments that it never mentions."""
        self.render("Hello")
        source = str(self._tokenizer.chat_template)
        if unread := [name for name in self._arguments if name not in source]:
            message = f"the model's chat template does not read {', '.join(unread)}"
            warnings.warn(message, BeamstarWarning, stacklevel=2)

    def render(self, conversation: str | Sequence[Message]) -> str:
        """The prompt for the assistant's turn. If the last message is its own, it goes on with it.

        A text is one message from the user.
        """
        if isinstance(conversation, str):
            conversation = [{"role": "user", "content": conversation}]
        messages = [_checked(message) for message in conversation]
        if self._system is not None and messages[0]["role"] != "system":
            messages.insert(0, {"role": "system", "content": self._system})
        begun = messages[-1]["role"] == "assistant"
        return self._apply(messages, add_generation_prompt=not begun, continue_final=begun)

    @cached_property
    def before_reply(self) -> tuple[str, str] | None:
        """The end of a prompt, and what the template puts between that and a reply.

        Mistral's is `("[/INST]", " ")`. None means that the template does not show it.
        """
        question: dict[str, object] = {"role": "user", "content": "Question"}
        try:
            prompt = self._apply([question], add_generation_prompt=True)
            whole = self._apply([question, {"role": "assistant", "content": "Reply"}])
        except BeamstarError:
            return None
        gap, found, _ = whole.removeprefix(prompt).partition("Reply")
        ending = prompt.rpartition("Question")[2]
        return (ending, gap) if found and ending and gap in ("", " ") else None

    def _apply(
        self,
        messages: list[dict[str, object]],
        *,
        add_generation_prompt: bool = False,
        continue_final: bool = False,
    ) -> str:
        try:
            return self._tokenizer.apply_chat_template(
                messages,
                tokenize=False,
                add_generation_prompt=add_generation_prompt,
                continue_final_message=continue_final,
                **self._arguments,
            )
        except Exception as error:  # A template is a program, and may fail in any way.
            raise BeamstarError(
                f"the model's chat template refused the messages: {error}"
            ) from None


def _checked(message: object) -> dict[str, object]:
    if (
        not isinstance(message, Mapping)
        or not isinstance(message.get("role"), str)
        or not ("content" in message or "tool_calls" in message)
    ):
        raise BeamstarError(
            f'a message looks like {{"role": "user", "content": "..."}}, not {message!r:.60}'
        )
    return dict(message)
