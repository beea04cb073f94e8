from msgspec import json

from tickwheel.domain.firing.news import News


def messages(news, room):
    if len(json.encode(news)) <= room:
        return [news]
    return [message for half in news.halves() for message in messages(half, room)]


def test_news_that_is_split_tells_of_every_job_and_counts_each_lane_once():
    ids = [f"{n:036}" for n in range(1001)]
    ended = {f"lane {n}": n for n in range(100)}

    parts = messages(News("node", ended=ended, finished=ids), 300)

    assert {job_id for part in parts for job_id in part.finished} == set(ids)
    assert sorted(item for part in parts for item in part.ended.items()) == sorted(ended.items())
    assert {part.origin for part in parts} == {"node"}
