"""Generation: from weights and prompts to rollouts.

On the host:
engine.py           the way in
batch.py            the record that it reads and fills in
sampling.py         the shapes that a program is compiled for, and the size of its cache
prompts.py          lays prompts out in pages and rows

On the devices:
decode.py           the program: a prefill, then a loop that decodes one token in each slot
schedule.py         which rollouts run in a turn, and the pages that they hold
kv_cache.py         the pool of pages, and writing to it
paged_attention.py  reading it, on a TPU, on a GPU, or in plain XLA
sample_token.py     from logits to a token
"""
