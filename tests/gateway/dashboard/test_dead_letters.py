from playwright.async_api import expect

from tests.gateway.dashboard.looking import press


async def test_dead_letters_are_replayed_by_choice_or_by_filter(tw, receiver, page):
    async def left():
        return {letter["jobName"] for letter in await tw.all("/v1/dead-letters")}

    receiver.respond = lambda request: 410
    teams = {"a": "red", "b": "red", "c": "blue", "d": "green"}
    for name, team in teams.items():
        await tw.finished(await tw.create(name=name, target=receiver.url, labels={"team": team}))
    receiver.respond = lambda request: 200

    await page.goto(f"{tw.url}/ui/dead-letters")
    await expect(page.get_by_role("button", name="Replay chosen")).to_be_disabled()
    await page.get_by_label("Choose c,").check()
    await press(page, "Replay chosen")
    assert await left() == {"a", "b", "d"}

    await page.get_by_label("Label").fill("team:red")
    await press(page, "Filter")
    await press(page, "Replay all that match…")
    await expect(page.get_by_role("heading")).to_have_text("Replay 2 dead letters?")
    await press(page, "Replay")
    await expect(page.get_by_role("status")).to_have_text("Replaying 2 dead letters.")
    assert await left() == {"d"}
    await receiver.received(7)
