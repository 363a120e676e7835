"""transformers' own decoding loop, with our engine in place of the model."""

from collections.abc import Sequence

import torch
from transformers import GenerationMixin
from transformers.modeling_outputs import CausalLMOutput
from transformers.utils import ModelOutput

from beamstar.drop_in.prepared import PreparedModel
from beamstar.drop_in.request import Request
from beamstar.errors import BeamstarError
from beamstar.neural.prefix_tree import PrefixNode


def run_transformers_loop(
    request: Request, prepared: PreparedModel, starts: Sequence[PrefixNode]
) -> torch.Tensor | ModelOutput:
    proxy = _ModelProxy(request, prepared, starts)
    loop = vars(GenerationMixin)["_beam_search" if request.config.num_beams > 1 else "_sample"]
    streaming = {} if request.streamer is None else {"streamer": request.streamer}
    return loop(
        proxy,
        request.input_ids,
        logits_processor=request.processors,
        stopping_criteria=request.criteria,
        generation_config=request.config,
        use_cache=False,
        **streaming,
    )


class _ModelProxy:
    """Looks to the loop like a model with no cache, so it gets every row whole at each step.

    It finds each row's parent among the last step's prefixes, so the engine reads only the new
    token. Rows that are the same, as all of an input's are at first, are computed once.
    """

    def __init__(
        self, request: Request, prepared: PreparedModel, starts: Sequence[PrefixNode]
    ) -> None:
        self._request, self._prepared = request, prepared
        self._prefixes: dict[tuple[int, ...], PrefixNode] = {
            (input,): start for input, start in enumerate(starts)
        }
        """The last step's, by the input's number and the tokens generated."""
        # Without beams, the loop goes on with a row that has ended, and throws the scores away.
        unseen = not request.returns_every_row and request.has_only_stateless_processors
        ends_rows = request.config.num_beams == 1 and not request.extra_criteria()
        self._skipped_after = frozenset(request.end_ids if unseen and ends_rows else ())

    def __call__(self, input_ids: torch.Tensor, **_: object) -> CausalLMOutput:
        copies, vocab_size = self._request.copies, self._prepared.info.vocab_size
        outputs = input_ids[:, self._request.input_ids.shape[1] :].tolist()
        keys = {
            row: (row // copies, *output)
            for row, output in enumerate(outputs)
            if self._skipped_after.isdisjoint(output)
        }
        if outputs[0]:
            if outside := [key[-1] for key in keys.values() if not 0 <= key[-1] < vocab_size]:
                raise BeamstarError(f"pad_token_id {outside[0]} is outside the model's vocabulary")
            parents = {key: self._prefixes[key[:-1]] for key in keys.values()}
            self._prefixes = {k: PrefixNode(p.source, p, k[-1]) for k, p in parents.items()}
        logits = self._prepared.logits(list(self._prefixes.values()))
        if len(logits) < len(outputs):
            place = {key: index for index, key in enumerate(self._prefixes)}
            logits = logits[[place[keys[row]] if row in keys else 0 for row in range(len(outputs))]]
        return CausalLMOutput(logits=logits[:, None])

    def prepare_inputs_for_generation(
        self, input_ids: torch.Tensor, **_: object
    ) -> dict[str, torch.Tensor]:
        return {"input_ids": input_ids}

    def _prefill(self, input_ids: torch.Tensor, *_: object, **__: object) -> CausalLMOutput:
        return self(input_ids)

    def _update_model_kwargs_for_generation(
        self, _: object, model_kwargs: dict[str, object], **__: object
    ) -> dict[str, object]:
        return model_kwargs

    def _valid_auto_compile_criteria(self, *_: object) -> bool:
        return False

    def __getattr__(self, name: str) -> object:
        """The loop's own helpers, and the config."""
        return getattr(self._request.model, name)
