"""How soon a chat reply's search stops, how early it streams, and whether it loops.

python benchmarks/decode_chat.py [--stop auto] [--questions 30] [--show]
"""

import argparse
import statistics

import decode_tasks as tasks

import beamstar
from beamstar.search.loops import ends_in_loop

QUESTIONS = """What is 2+2?|What is the capital of France?|Who wrote Hamlet?|Name a primary colour.
How many legs does a spider have?|Say hello.|What is the opposite of hot?|Is the Sun a star?
Translate "thank you" into Spanish.|Which planet is the largest?|What do bees make?|Tell me a joke.
How many days are in a week?|What is water made of?|Give me a word that rhymes with cat.
Who painted the Mona Lisa?|What is the square root of 81?|List three fruits.|How are you?
Why is the sky blue?|What language is spoken in Brazil?|Write one trillion in digits.
When did the Second World War end?|What is a synonym for happy?|What is Python?|Thanks!
Which is heavier, a kilo of iron or of feathers?|Suggest a name for a dog.|Count from 1 to 5.
What is the boiling point of water?""".replace("\n", "|").split("|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stop", help="The default is the model's: reply.")
    parser.add_argument("--questions", type=int, default=len(QUESTIONS))
    parser.add_argument("--threads", type=int)
    parser.add_argument("--show", action="store_true", help="Print each reply.")
    given = parser.parse_args()
    questions = QUESTIONS[: given.questions]
    model = beamstar.load_model(f"hf:{tasks.SMOL}", chat=True, threads=given.threads)
    shared = [[] for _ in questions]  # for each step, the tokens that could be shown

    def watch(step):
        shared[step.input].append(len(step.shared))

    results = beamstar.beam_search(model, questions, stop=given.stop, observer=watch)
    replies = [result.hypotheses[0] for result in results]
    bodies = [reply.tokens[:-1] if reply.finished else reply.tokens for reply in replies]
    if given.show:
        for question, reply, body, steps in zip(questions, replies, bodies, shared, strict=True):
            print(f"{question} [{len(body)} tokens, {len(steps)} steps] {reply.text!r}")
    in_time = sum(len(s) <= 2 * len(body) + 8 for s, body in zip(shared, bodies, strict=True))
    firsts = [steps.count(0) + 1 for steps in shared]
    print(
        f"{in_time} of {len(questions)} within twice their length plus 8 steps; "
        f"{sum(map(len, shared))} steps for {sum(map(len, bodies))} tokens; "
        f"{sum(map(ends_in_loop, bodies))} end in a loop; "
        f"{sum(not reply.finished for reply in replies)} are cut; the first token is shared at "
        f"step {statistics.median(firsts):g} in the median, and {max(firsts)} at the latest"
    )


if __name__ == "__main__":
    main()
