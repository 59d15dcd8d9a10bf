"""Measures the teacher's review on the model-labelled proposals of benchmarks/labelled/review.jsonl.

    python -m benchmarks.review DATA FOLDER [--url=URL --model=NAME]

It writes each parent's prompt to FOLDER as ID.prompt, and scores the replies there, ID.reply. With a URL,
that server writes the missing ones. DATA holds MATH-500 and MedQA, where the parents are found by id.
"""

import argparse
import collections
from pathlib import Path

from benchmarks.checks import LABELLED, ROOTS
from tdgrok import Problem, jsonl, load_problems
from tdgrok.config import TeacherConfig
from tdgrok.decompose.teacher.chat import Stats, user_message
from tdgrok.decompose.teacher.review import SOUND, read_review
from tdgrok.decompose.teacher.server import ChatServer
from tdgrok.decompose.teacher.templates import Templates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--url", default="")
    parser.add_argument("--model", default="")
    flags = parser.parse_args()
    server = ChatServer(TeacherConfig(url=flags.url, model=flags.model), Stats()) if flags.url else None
    parents = {problem.id: problem for name in ROOTS for problem in load_problems(flags.data / name)}
    expansions = collections.defaultdict[str, list[tuple[str, Problem]]](list)
    for row in jsonl.read(LABELLED / "review.jsonl"):
        expansions[row.pop("parent")].append((row.pop("flaw"), Problem.from_json(row)))

    flags.folder.mkdir(parents=True, exist_ok=True)
    verdicts = collections.defaultdict[str, list[str]](list)
    for parent, cases in expansions.items():
        prompt = Templates("").review(parents[parent], [problem for _, problem in cases])
        (flags.folder / f"{parent}.prompt").write_text(prompt)
        reply = flags.folder / f"{parent}.reply"
        if server and not reply.exists():
            server.identify()
            reply.write_text(server.complete(user_message(prompt), None, 0).text)
        review = read_review(reply.read_text(), len(cases)) if reply.exists() else None
        for place, (flaw, _) in enumerate(cases):
            verdicts[flaw or SOUND].append(review.verdicts[place] if review else "unreadable")
    verdicts["all flawed"] = [x for flaw, some in verdicts.items() if flaw != SOUND for x in some]
    for flaw, some in sorted(verdicts.items()):
        print(
            f"{flaw}: {len(some) - some.count(SOUND)} of {len(some)} rejected",
            dict(collections.Counter(some)),
        )


if __name__ == "__main__":
    main()
