"""The teacher: a decomposer and a solver, which asks a model on a server or on the run's own devices."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from tdgrok.config import TeacherConfig
from tdgrok.data.golds import last_box
from tdgrok.data.problem import Problem
from tdgrok.decompose.background import side_by_side
from tdgrok.decompose.checks.voting import most_on_another_answer
from tdgrok.decompose.proposal import NotDecomposable, Proposal
from tdgrok.decompose.teacher import review, steps
from tdgrok.decompose.teacher.chat import BatchModel, Reply, Stats
from tdgrok.decompose.teacher.client import Client, Request
from tdgrok.decompose.teacher.senders import BatchClient, ServerClient
from tdgrok.decompose.teacher.subproblems import read_proposals, schema
from tdgrok.decompose.teacher.templates import Templates, domain_of
from tdgrok.verify.grader import Attempt, Grader
from tdgrok.verify.verdict import NO_ANSWER

ASKS = 3  # For a solution that reaches the gold, and for a list or a review that can be read.
_TRIALS = 2


class Teacher:
    """A model that proposes subproblems, reviews them, and solves them for the vote. Thread-safe.

    The constructor touches neither the network nor the workdir.

    Args:
      config: UserError is raised if its URL, its extra fields or its prompts are not fit for use.
      grader: Grades the teacher's own solution of a problem that has none.
      ledger: The workdir's file of requests and their cost.
      training: Whether it serves a training run. That takes no list of subproblems that another workdir
        cached under version 1, since the list may have been aimed at the other run's failures.
      model: Runs an embedded teacher. Without it, such a teacher can be checked, but not asked.

    Attributes:
      client: For an embedded teacher a BatchClient, and every call that needs a reply may raise Waiting.
      disputed: The ids of the problems whose gold it has found to be wrong.
    """

    def __init__(
        self,
        config: TeacherConfig,
        grader: Grader,
        ledger: Path,
        training: bool = False,
        model: BatchModel | None = None,
    ) -> None:
        self._config, self._grader, self._training, self._stats = config, grader, training, Stats()
        self.client: Client = (
            BatchClient(config, ledger, self._stats, model)
            if config.embedded
            else ServerClient(config, ledger, self._stats)
        )
        self._templates = Templates(config.prompts)
        self.disputed: set[str] = set()

    def check(self, lenient: bool = False) -> None:
        """Raises UserError for a wrong URL, key, model name or extra field, no credit, or a damaged ledger.

        Args:
          lenient: Whether only to warn if the server cannot be reached, as for a resume.
        """
        self.metrics()  # It reads the ledger.
        self.client.check(lenient=lenient)

    def takes(self, problem: Problem) -> bool:
        """Whether to ask about a problem. The policy could not solve one itself, so it needs a solution."""
        return bool(problem.solution.strip()) or not self._config.is_policy

    def decompose(self, problem: Problem, failures: Sequence[str]) -> Sequence[Proposal]:
        """A problem's subproblems, as a Decomposer. A retry after Unavailable pays for nothing twice."""
        if not self.takes(problem):
            raise NotDecomposable("no_solution")
        config = self._config
        domain = domain_of(problem) if config.domain == "auto" else config.domain
        solution = problem.solution.strip() or self._own_solution(problem)
        if self._way() == "steps":
            return self._questions(dataclasses.replace(problem, solution=solution), domain)
        shown = [failure for failure in dict.fromkeys(failures) if failure.strip()][: config.failures]
        try:
            proposals = self._list(problem, domain, solution, shown)
        except NotDecomposable as reason:
            if not (shown and str(reason).startswith("teacher_prompt_")):
                raise
            proposals = self._list(
                problem, domain, solution, []
            )  # It may be the failures that it cannot take.
        return self.reviewed(problem, proposals) if config.review else proposals

    def reviewed(self, parent: Problem, proposals: Sequence[Proposal]) -> list[Proposal]:
        """The proposals, each with the `flaw` that one review of them all finds."""
        count, prompt = len(proposals), self._templates.review(parent, [x.problem for x in proposals])
        form = review.review_schema(count) if self._form else None
        requests = [
            Request(prompt, n, lambda x: bool(review.read_review(x, count)), form) for n in range(ASKS)
        ]
        readings = (review.read_review(reply.text, count) for reply in self.client.replies(requests))
        found = next(filter(None, readings), review.Review(("unreadable",) * count, disputed=False))
        if found.disputed:
            self.disputed.add(parent.id)
        return [
            proposal if verdict == review.SOUND else dataclasses.replace(proposal, flaw=f"review_{verdict}")
            for proposal, verdict in zip(proposals, found.verdicts, strict=True)
        ]

    def solve(self, problem: Problem, number: int) -> str:
        """The teacher's response of this number to a problem, as a Solver. Empty if it is unusable."""
        return self.client.ask(self._solving(problem, number)).text

    def metrics(self) -> dict[str, int]:
        """The `teacher/` metrics. Tokens count over the workdir's life, and the rest over this object's."""
        ledger = self.client.ledger
        counts = {"tokens": ledger.paid, "tokens_used": ledger.used, **self._stats.counts}
        return {f"teacher/{name}": count for name, count in counts.items()}

    def close(self) -> None:
        """Gives up the requests in flight. Every call that waits, and every later one, raises Unavailable."""
        self.client.close()

    @property
    def _form(self) -> bool:
        """Whether requests for JSON come with its schema."""
        return self._config.schema and not self._config.embedded

    def _way(self) -> str:
        """`list` or `steps`. Under `auto` a trial decides, and the workdir's ledger keeps the outcome."""
        ledger = self.client.ledger
        if (way := ledger.last("way").get("way", self._config.way)) != "auto":
            return str(way)
        count, prompt = (
            len(review.TRIAL_PARTS),
            self._templates.review(review.TRIAL_PARENT, review.TRIAL_PARTS),
        )
        form = review.review_schema(count) if self._form else None

        def is_right(text: str) -> bool:
            return review.read_review(text, count) == review.TRIAL_REVIEW

        requests = [Request(prompt, number, is_right, form, brief=True) for number in range(_TRIALS)]
        way = "list" if any(reply.text for reply in side_by_side(self.client.ask, requests)) else "steps"
        ledger.record("way", 0, way=way)
        if way == "steps":
            self._stats.warn(
                "way",
                "the teacher failed a trial review, so it is asked about one step of a solution at a time; "
                "teacher.way=list overrides that",
            )
        return way

    def _solving(self, problem: Problem, number: int) -> Request:
        if self._way() == "steps":
            return Request(self._templates.solve(problem, briefly=True), number, bool, brief=True)
        prompt = self._templates.solve(problem)

        def readable(text: str) -> bool:
            """Whether it commits to an answer. A wrong one needs a box, or an apology would count."""
            if last_box(text):
                return True
            verdict = self._grader([Attempt(text, problem)])[0]
            return bool(verdict.correct) or (verdict != NO_ANSWER and "\\boxed" not in prompt)

        return Request(prompt, number, readable)

    def _own_solution(self, problem: Problem) -> str:
        """The first of the teacher's solutions that is graded correct, for a problem that came with none."""
        attempts = []
        for reply in self.client.replies([self._solving(problem, number) for number in range(ASKS)]):
            _decline_if_refused(reply)
            attempts.append(Attempt(reply.text, problem))
            if reply.text and self._grader(attempts[-1:])[0].correct:
                return reply.text
        if self._way() == "list" and most_on_another_answer(attempts, self._grader) == ASKS:
            self.disputed.add(problem.id)
        raise NotDecomposable("teacher_cannot_solve")

    def _list(self, problem: Problem, domain: str, solution: str, shown: list[str]) -> list[Proposal]:
        """The subproblems that it lists in one reply, with their golds."""

        def readable(text: str) -> bool:
            return read_proposals(text, domain) is not None

        count = self._config.subproblems
        prompt, bare = (self._templates.decompose(domain, problem, solution, x, count) for x in (shown, []))
        form = schema(count) if self._form else None
        takes_old = not (self._training or shown)
        requests = [Request(prompt, n, readable, form, bare, takes_old) for n in range(ASKS)]
        for reply in self.client.replies(requests):
            _decline_if_refused(reply)
            if proposals := read_proposals(reply.text, domain):
                return proposals[:count]
            if proposals is not None:
                raise NotDecomposable("teacher_finds_no_parts")
        raise NotDecomposable("teacher_cut_off" if reply.outcome == "cut_off" else "teacher_broken_json")

    def _questions(self, problem: Problem, domain: str) -> list[Proposal]:
        """A subproblem for each of the solution's last steps, in the words of one reply each."""
        story, asked = (
            steps.story_of(problem),
            steps.steps_to_ask(problem, domain)[-self._config.subproblems :],
        )
        if not asked:
            raise NotDecomposable("no_step_with_a_result")

        def question_for(step: steps.Step) -> str:
            prompt = self._templates.step(domain, story, step.text, step.gold.answer)
            request = Request(prompt, 0, lambda text: bool(steps.question_in(text, step, prompt)), brief=True)
            return steps.question_in(self.client.ask(request).text, step, prompt)

        written = zip(side_by_side(question_for, asked), asked, strict=True)
        if proposals := [steps.proposal_for(story, text, step, domain) for text, step in written if text]:
            return proposals
        raise NotDecomposable("teacher_wrote_no_question")


def _decline_if_refused(reply: Reply) -> None:
    """Raises NotDecomposable if another reply to the same prompt would do no better."""
    if reply.outcome in ("filtered", "too_long", "refused", "empty"):
        raise NotDecomposable(f"teacher_prompt_{reply.outcome.replace('empty', 'unanswered')}")
