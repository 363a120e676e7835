"""A drop-in for transformers' `generate`.

transformers itself reads the arguments and builds the logits processors and stopping criteria.
It then calls us in place of its decoding loop, and one of three things happens:

    our beam search, on our engine      plain beam search, `force_words_ids` and beam groups
    transformers' loop, on our engine   whatever depends on the layout of that loop: scores at each
                                        step, users' processors and criteria, greedy, sampling
    transformers alone, with a note     whatever our engine would compute differently
"""
