"""The `teacher` decomposer: a model writes the subproblems.

teacher.py                   what to ask, in the way that suits the model
subproblems.py, review.py    the `list` way: subproblems in JSON, and their review
steps.py                     the `steps` way: a question for each step of a solution
client.py, senders.py        the cache, the budget, and getting a new reply
server.py, protocol.py       a model on an OpenAI-compatible server. run/embedded.py has one in this process.
"""
