"""Our beam search for a call of `generate`, with its results in `generate`'s tensors."""

from collections.abc import Sequence
from numbers import Integral
from typing import cast

import torch
from transformers.generation import GenerateBeamDecoderOnlyOutput, GenerateBeamEncoderDecoderOutput
from transformers.generation.configuration_utils import GenerationMode
from transformers.utils import ModelOutput

from beamstar.drop_in.prepared import PreparedModel
from beamstar.drop_in.request import Request
from beamstar.drop_in.request_scorer import RequestScorer, TokenOrigin
from beamstar.errors import BeamstarError
from beamstar.neural.prefix_tree import PrefixNode
from beamstar.search.beam.search import beam_results
from beamstar.search.defaults import Stop
from beamstar.search.options import BeamOptions
from beamstar.search.result import Hypothesis, Result
from beamstar.search.scorer import Scorer
from beamstar.steering.constrain import constrain

_STOP_RULES: dict[object, Stop] = {False: "transformers", True: "first", "never": "safe"}


def is_plain_beam_search(request: Request) -> bool:
    """Whether an input can leave the batch when it ends, without the caller seeing a difference."""
    return (
        request.mode == GenerationMode.BEAM_SEARCH
        and request.config.early_stopping != "never"
        and request.has_only_stateless_processors
        and not request.extra_criteria()
        and not request.returns_every_row
    )


def plain_beam_search(
    request: Request, prepared: PreparedModel, starts: Sequence[PrefixNode]
) -> torch.Tensor | ModelOutput | None:
    """None if a beam ran out of prefixes or met NaN. transformers goes on there in its own way."""
    scorer = RequestScorer(request, prepared, starts)
    try:
        results = _search(request, scorer, len(starts))
    except BeamstarError:
        return None
    count = request.config.num_return_sequences
    if scorer.ran_short or any(len(result.hypotheses) < count for result in results):
        return None
    fill = scorer.pad_id or next(iter(scorer.end_ids), 0)  # transformers takes a pad of 0 for none.
    return _tensors(request, scorer, [h for result in results for h in result.hypotheses], fill)


def constrained_or_group_search(
    request: Request, prepared: PreparedModel, starts: Sequence[PrefixNode]
) -> torch.Tensor | ModelOutput:
    """With `force_words_ids`, beam groups or both."""
    config, batch = request.config, RequestScorer(request, prepared, starts)
    if config.do_sample:
        raise BeamstarError("force_words_ids and beam groups do not sample: set do_sample=False")
    if request.streamer is not None:
        raise BeamstarError("a streamer cannot be used with force_words_ids or beam groups")
    if request.extra_criteria() and not batch.end_ids:
        raise BeamstarError("here a stopping criterion needs an eos_token_id to end an output with")
    scorer: Scorer = batch
    if config.force_words_ids is not None:
        scorer = constrain(batch, one_of=_alternatives(config.force_words_ids, prepared))
    hypotheses = []
    for number, result in enumerate(_search(request, scorer, len(starts)), 1):
        if not result.hypotheses:
            raise BeamstarError(f"input {number}: {result.reason}")
        # The tensor needs the same number for every input, and ours are all different.
        missing = config.num_return_sequences - len(result.hypotheses)
        hypotheses += result.hypotheses + result.hypotheses[-1:] * missing
    return _tensors(request, batch, hypotheses, batch.pad_id)


def _alternatives(force_words_ids: object, prepared: PreparedModel) -> list[list[list[int]]]:
    """Each entry is a phrase, or a list of phrases of which any will do."""

    def is_phrase(entry: object) -> bool:
        tokens = entry if isinstance(entry, list | tuple) else ()
        size = prepared.info.vocab_size
        return bool(tokens) and all(isinstance(t, Integral) and 0 <= int(t) < size for t in tokens)

    entries = force_words_ids if isinstance(force_words_ids, list | tuple) else [force_words_ids]
    sets = [[entry] if is_phrase(entry) else entry for entry in entries]
    for phrases in sets:
        if not (isinstance(phrases, list | tuple) and phrases and all(map(is_phrase, phrases))):
            raise BeamstarError(
                "each entry of force_words_ids must be a list of the model's token ids, or a list "
                f"of such lists, not {phrases!r:.60}"
            )
    return cast(list[list[list[int]]], sets)


def _search(request: Request, scorer: Scorer, count: int) -> list[Result]:
    config = request.config
    if config.num_return_sequences > config.num_beams:
        raise BeamstarError("num_return_sequences cannot be more than num_beams")
    if config.num_beams % (groups := config.num_beam_groups or 1):
        raise BeamstarError("num_beams must be a multiple of num_beam_groups")
    options = BeamOptions(
        beam_width=config.num_beams,
        n_best=config.num_return_sequences,
        alpha=config.length_penalty,
        stop=_STOP_RULES[config.early_stopping or False],
        groups=groups,
        diversity=config.diversity_penalty or 0.0,
        min_length=0,  # A processor has it.
        max_length=config.max_length - request.input_ids.shape[1],
        batch_size=count,
        max_rows=len(request.input_ids),
    )
    results = dict(beam_results(scorer, range(count), options))
    return [results[input] for input in range(count)]


def _tensors(
    request: Request, scorer: RequestScorer, hypotheses: list[Hypothesis], fill: int
) -> torch.Tensor | ModelOutput:
    config = request.config
    prompts = request.input_ids[:: request.copies].repeat_interleave(config.num_return_sequences, 0)
    outputs, rows = [], []
    for hypothesis in hypotheses:
        origins = cast(Sequence[TokenOrigin], hypothesis.extras)
        length = len(origins) - origins[-1].is_stop
        outputs.append(list(hypothesis.tokens[:length]))
        rows.append([origin.row for origin in origins[:length]])
    sequences = torch.cat([prompts.long(), _padded(outputs, fill).to(prompts.device)], dim=1)
    if not config.return_dict_in_generate:
        return sequences
    fields: dict[str, object] = {"sequences": sequences}
    fields["beam_indices"] = _padded(rows, -1).to(prompts.device, torch.int32)
    if config.output_scores:
        totals = [hypothesis.score for hypothesis in hypotheses]
        fields["sequences_scores"] = torch.tensor(totals, device=prompts.device)
        fields["scores"] = tuple(scorer.scores)
    if config.output_logits:
        fields["logits"] = tuple(scorer.logits)
    kind: type[ModelOutput] = GenerateBeamDecoderOnlyOutput
    if request.model.config.is_encoder_decoder:
        kind = GenerateBeamEncoderDecoderOutput
    return kind(**fields)


def _padded(rows: list[list[int]], fill: int) -> torch.Tensor:
    longest = max(map(len, rows))
    return torch.tensor([row + [fill] * (longest - len(row)) for row in rows])
