"""fusejit pauses the garbage collector and promotes what it makes, unseen by the user's program."""

import subprocess
import sys
import textwrap


def run(script):
    start = "import gc, weakref\nfrom fusejit.collector import without_collections\n"
    subprocess.run([sys.executable, "-c", start + textwrap.dedent(script)], check=True)


def test_what_is_promoted_can_still_be_collected():
    run("""
        class Node: pass
        frozen = gc.get_freeze_count()
        with without_collections():
            nodes = [Node() for _ in range(10_000)]
            nodes[0].cycle = nodes
        assert gc.isenabled() and gc.get_count()[0] < 100 and gc.get_freeze_count() <= frozen
        first = weakref.ref(nodes[0])
        del nodes
        gc.collect()
        assert first() is None
    """)


def test_the_users_frozen_objects_stay_frozen_and_are_counted_only_once():
    run("""
        gc.freeze()
        count, calls = gc.get_freeze_count, []
        gc.get_freeze_count = lambda: calls.append(None) or count()
        for _ in range(3):
            with without_collections():
                made = [[] for _ in range(10_000)]
        assert count() > 1000 and len(calls) == 1
    """)
