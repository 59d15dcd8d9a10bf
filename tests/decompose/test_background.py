import pytest

from tdgrok.decompose.background import Rounds, Waiting


def test_each_round_serves_all_that_wait_together_and_an_error_stays_with_its_call():
    known, wanted, batches = set(), set(), []

    def call(*needs):
        for need in needs:
            if need not in known:
                wanted.add(need)
                raise Waiting
        return 6 // len(needs)

    def serve():
        batches.append("".join(sorted(wanted - known)))
        known.update(wanted)

    rounds = Rounds(serve)
    short, long, broken, dropped = (rounds.submit(call, *needs) for needs in ("a", "bcd", "", "z"))
    dropped.cancel()
    rounds.work(short.done)
    assert (short.result(), long.done(), batches) == (6, False, ["ab", "c"])
    rounds.work()
    assert (long.result(), batches) == (2, ["ab", "c", "d"])
    with pytest.raises(ZeroDivisionError):
        broken.result()
