"""From the text or the conversation that a user gives, to the tokens that a model reads."""

import warnings
from collections.abc import Sequence
from functools import cached_property

from beamstar.errors import BeamstarWarning
from beamstar.neural.settings import Settings
from beamstar.neural.text.chat import ChatTemplate, Message
from beamstar.neural.text.languages import Languages
from beamstar.neural.text.tokenizer import HuggingFaceTokenizer, check_unicode
from beamstar.search.tokenizer import AFTER_WORD, START

_NO_SPACE = "\n"  # a context after which a word takes no space


class PromptEncoder:
    """Applies the chat template, the start and end tokens, and the source language."""

    def __init__(
        self, tokenizer: HuggingFaceTokenizer, languages: Languages, settings: Settings
    ) -> None:
        self._tokenizer, self._pretrained = tokenizer, tokenizer.pretrained
        self._languages, self._settings = languages, settings
        self._noted: set[str] = set()

    def is_chat(self, prompt: object) -> bool:
        return self._settings.wants_chat or not isinstance(prompt, str)

    def encode(self, prompt: str | Sequence[Message]) -> list[int]:
        if isinstance(prompt, str) and not self.is_chat(prompt):
            return self._languages.mark_source(self._framed_once(prompt))
        return self._unframed(self._template.render(prompt))  # The template frames it.

    def preceding_text(self, prompt: str | Sequence[Message]) -> str:
        """A context after which text is spelled as it is after the prompt."""
        if isinstance(prompt, str) and not self.is_chat(prompt):
            return START if prompt == getattr(self._pretrained, "bos_token", None) else prompt
        text, seen = self._template.render(prompt), self._template.before_reply
        if seen and text.endswith(seen[0]):
            if seen[1] == " ":
                return AFTER_WORD
            if self._tokenizer.boundary(text) == AFTER_WORD:
                return _NO_SPACE
        return text

    def note_problems(self, texts: Sequence[str]) -> None:
        """Warn, once each, of texts that the model will not read as the user may think."""
        if lost := self._tokenizer.unspellable(texts):
            more = f" and {len(lost) - 10} more" if len(lost) > 10 else ""
            self._note(
                f"the model's vocabulary lacks {', '.join(map(repr, lost[:10]))}{more}, which it "
                "reads as its unknown token"
            )
        undecided = self._settings.chat is None and not self._settings.wants_chat
        is_chat_model = self._tokenizer.continues_input and self._pretrained.chat_template
        if undecided and is_chat_model and not all(map(self._looks_templated, texts)):
            self._note(
                "this is a chat model, and it was given raw text to continue: for an answer, set "
                "chat=True (--chat) or give a list of messages; chat=False (--no-chat) hides this"
            )

    @cached_property
    def _template(self) -> ChatTemplate:
        return ChatTemplate(self._pretrained, self._settings)

    def _looks_templated(self, text: str) -> bool:
        seen = self._template.before_reply
        return self._names_a_special_token(text) or bool(
            seen and seen[0].strip() and seen[0] in text
        )

    def _names_a_special_token(self, text: str) -> bool:
        return any(name in text for name in self._tokenizer.special_tokens)

    def _framed_once(self, text: str) -> list[int]:
        """With the start and end tokens that the tokenizer adds, unless the text has them typed."""
        check_unicode(text)
        framed = self._pretrained(text, verbose=False).input_ids
        if not self._names_a_special_token(text):
            return framed
        head, tail = self._frame
        inner = framed[len(head) : len(framed) - len(tail)]
        typed_head, typed_tail = inner[: len(head)] == head, inner[len(inner) - len(tail) :] == tail
        return ([] if typed_head else head) + inner + ([] if typed_tail else tail)

    @cached_property
    def _frame(self) -> tuple[list[int], list[int]]:
        """The tokens that the tokenizer puts before and after every text."""
        framed, inner = self._pretrained(AFTER_WORD).input_ids, self._unframed(AFTER_WORD)
        start = framed.index(inner[0])
        return framed[:start], framed[start + len(inner) :]

    def _unframed(self, text: str) -> list[int]:
        check_unicode(text)
        return self._pretrained(text, add_special_tokens=False, verbose=False).input_ids

    def _note(self, message: str) -> None:
        if message not in self._noted:
            self._noted.add(message)
            warnings.warn(message, BeamstarWarning, stacklevel=4)
