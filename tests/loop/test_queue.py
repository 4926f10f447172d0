from subwatch.loop.queue import RescanQueue


def take_all(queue, now):
    queue.advance(now)
    return dict(queue.take() for _ in range(len(queue)))


def test_idle_edges_rescan_once_a_second_and_one_that_comes_too_soon_is_deferred():
    queue = RescanQueue(lambda: None)
    queue.went_idle("one", 10.0)
    assert take_all(queue, 10.0) == {"one": True}
    for now in (10.2, 10.4):
        queue.went_idle("one", now)
        queue.went_idle(f"other at {now}", now)
        assert take_all(queue, now) == {f"other at {now}": True}
    queue.request("one")
    assert take_all(queue, 10.5) == {"one": False}
    assert queue.deadline == 11.0
    assert (take_all(queue, 11.0), take_all(queue, 20.0)) == ({"one": True}, {})


def test_news_that_took_more_than_a_slice_goes_behind_other_news_and_before_routine_looks():
    queue = RescanQueue(lambda: None)
    queue.request_everything("routine")
    queue.put_back("first reading", urgent=False)
    queue.put_back("unfinished news", urgent=True)
    queue.request("news")
    assert list(take_all(queue, 0)) == ["news", "unfinished news", "routine", "first reading"]


def test_one_that_is_put_back_again_and_again_starves_nobody():
    queue = RescanQueue(lambda: None)
    queue.request_everything("routine")
    queue.request("flood")
    assert queue.take() == ("flood", False)
    queue.put_back("flood", urgent=True)
    assert "flood" in queue
    assert queue.take() == ("routine", True)
