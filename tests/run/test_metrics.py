import pytest

from tdgrok.model.layout import Layout
from tdgrok.run import metrics
from tests import tiny


@pytest.mark.parametrize("layout", [Layout.SHARED, Layout.REPEATED])
def test_a_step_worked_by_hand_counts_its_prompt_once(monkeypatch, layout):
    monkeypatch.setattr(metrics, "peak_flops", lambda device: 1e6)
    batch = tiny.rollouts([[5, 6, 7]], [[[8, 9], [2]]])
    watch = metrics.Meter(tiny.config(), tiny.model())
    assert len(list(watch.watch(tiny.packed(batch, tiny.rows(1, 8, layout))))) == 1
    row = watch.row(batch.costing({"seconds/sample": 2.0, "seconds/grade": 1.0, "decoded": 4, "read": 16}))
    # Five tokens at positions 0, 1, 2, 3 and 2 attend to 13 keys, and three get logits.
    forward = 2 * (5 * 2 * 16 * (12 * 8 + 3 * 24) + 3 * 32 * 16) + 4 * 2 * 4 * 8 * 13
    seconds = 3 + row["seconds/update"]
    assert (row["mfu"], row["tokens_per_second"]) == pytest.approx((4 * forward / seconds / 1e6, 3 / seconds))
    assert (row["padding/decode"], row["padding/train"]) == (1 / 4, 3 / 8)
    assert row["padding/cache"] == 1 - (2 * 2 + 1 + 2 + 1) / 16  # The prompt in two turns, and the responses.
