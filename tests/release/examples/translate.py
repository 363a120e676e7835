"""Translation with t5-small: an n-best list, a required word, and a proof."""

import beamstar

model = beamstar.load_model("hf:google-t5/t5-small")
inputs = ["translate English to German: The house is small."]

(result,) = beamstar.beam_search(model, inputs, beam_width=4, n_best=3, max_length=16)
for hypothesis in result.hypotheses:
    print(f"{hypothesis.score:7.3f}  {hypothesis.text}")

steered = beamstar.constrain(model, require=["Gebäude"])
print(beamstar.beam_search(steered, inputs, max_length=16)[0].text)

(exact,) = beamstar.astar_search(model, inputs, max_length=16)
print(exact.text, "- proved:", exact.optimal)
