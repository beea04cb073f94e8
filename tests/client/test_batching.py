from tickwheel.client.batching import in_batches


def test_a_batch_has_a_thousand_jobs_at_most():
    assert [len(batch) for batch in in_batches(range(2001))] == [1000, 1000, 1]
    assert list(in_batches([])) == []


def test_whichever_bound_is_reached_first_ends_a_batch():
    words = ["ab", "cd", "e", "!", "!", "f"]
    batches = in_batches(words, (len, 4), (lambda word: word.count("!"), 1))
    assert list(batches) == [["ab", "cd"], ["e", "!"], ["!", "f"]]


def test_a_job_that_is_too_large_goes_alone():
    assert list(in_batches(["long", "a", "long"], (len, 3))) == [["long"], ["a"], ["long"]]
