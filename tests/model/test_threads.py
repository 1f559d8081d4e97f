import threading

from dps_core.model.threads import at_most_threads, map_in_threads


def threads_used(count):
    met = threading.Barrier(count, timeout=30)

    def meet(_):
        met.wait()
        return threading.get_ident()

    return len(set(map_in_threads(meet, range(4 * count))))


def test_results_keep_their_order():
    assert list(map_in_threads(lambda n: n * n, range(50), 4)) == [n * n for n in range(50)]


def test_a_job_takes_the_threads_that_it_was_given():
    with at_most_threads(3):
        assert threads_used(3) == 3


def test_work_inside_a_thread_takes_no_more():
    def inner(_):
        return len(set(map_in_threads(lambda _: threading.get_ident(), range(200))))

    assert list(map_in_threads(inner, range(4), 2)) == [1] * 4
