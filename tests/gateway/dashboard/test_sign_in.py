from tickwheel.store.access import sign_ins, tenants

LATER = {"type": "report", "schedule": {"delay": "1h"}}


async def test_a_stranger_signs_in_and_arrives_where_they_were_going(tw, stranger):
    visitor = stranger()
    assert (await visitor.get("/")).headers["Location"] == "/ui/"
    asked = await visitor.get("/ui/jobs", status="FAILED")
    assert asked.headers["Location"] == "/ui/sign-in?next=%2Fui%2Fjobs%3Fstatus%3DFAILED"

    refused = await visitor.post("/ui/sign-in", key="tw_wrong")
    assert (refused.status, visitor.cookie) == (403, "")
    assert "unknown or revoked" in refused.text

    done = await visitor.post("/ui/sign-in", key=f" {tw.key}\n", next="/ui/jobs?status=FAILED")
    assert done.headers["Location"] == "/ui/jobs?status=FAILED"
    cookie = done.headers["Set-Cookie"]
    assert cookie.endswith("; HttpOnly; SameSite=Lax")
    assert tw.key not in cookie
    overview = await visitor.get("/ui/")
    assert overview.status == 200
    assert "default-src 'none'" in overview.headers["Content-Security-Policy"]
    assert "unsafe" not in overview.headers["Content-Security-Policy"]

    for headers in ({"X-Forwarded-Proto": "https"}, {"Origin": tw.url.replace("http", "https")}):
        secure = await visitor.post("/ui/sign-in", headers, key=tw.key)
        assert secure.headers["Set-Cookie"].endswith("; Secure")
    for elsewhere in ("https://other.example/ui/", "//other.example/ui/"):
        done = await visitor.post("/ui/sign-in", key=tw.key, next=elsewhere)
        assert done.headers["Location"] == "/ui/"


async def test_a_sign_in_holds_on_another_node_until_its_key_is_revoked(tw, visitor):
    job = await tw.create(**LATER)
    await tw.start_node(roles="gateway")
    await visitor.submit(f"/ui/jobs/{job['jobId']}", action="pause")
    assert (await tw.job(job))["status"] == "PAUSED"
    await tenants.revoke_key(tw.db, tw.key)
    assert (await visitor.get("/ui/")).headers["Location"] == "/ui/sign-in"


async def test_a_cookie_is_worthless_after_signing_out_or_expiring(tw, visitor):
    kept = visitor.cookie
    await visitor.submit("/ui/sign-out")
    visitor.cookie = kept
    assert (await visitor.get("/ui/")).status == 303

    await visitor.sign_in(tw.key)
    await tw.sql("UPDATE sign_ins SET expires_at = now()")
    assert (await visitor.get("/ui/")).status == 303
    await sign_ins.add_sign_in(tw.db, tenants.key_id_of(tw.key))
    assert len(await tw.sql("SELECT FROM sign_ins")) == 1


async def test_a_link_works_once_and_is_no_cookie(tw, stranger):
    link = await sign_ins.add_sign_in(tw.db, tenants.key_id_of(tw.key), link=True)
    first, second = stranger(), stranger()
    second.cookie = f"tickwheel_sign_in={link}"
    assert (await second.get("/ui/")).status == 303

    await first.post("/ui/sign-in", link=link)
    assert (await first.post("/ui/sign-in", link=link)).headers["Location"] == "/ui/"
    assert (await first.get("/ui/")).status == 200
    assert "has been used" in (await second.post("/ui/sign-in", link=link)).text


async def test_forms_from_elsewhere_change_nothing(tw, visitor, stranger):
    job = await tw.create(**LATER)
    other = await stranger().sign_in(tw.key)
    for token in ("", "é", other.token):
        for path in (f"/ui/jobs/{job['jobId']}", "/ui/sign-out"):
            assert (await visitor.post(path, token=token, action="cancel")).status == 403
    assert (await tw.job(job))["status"] == "SCHEDULED"

    for headers in ({"Sec-Fetch-Site": "same-site"}, {"Origin": "http://other.example"}):
        refused = await stranger().post("/ui/sign-in", headers, key=tw.key)
        assert (refused.status, refused.headers.get("Set-Cookie")) == (403, None)


async def test_a_read_only_key_sees_no_actions_and_can_take_none(tw, receiver, visitor, stranger):
    receiver.respond = lambda request: 410
    await tw.finished(await tw.create(target=receiver.url))
    job = await tw.create(**LATER)
    reader = await stranger().sign_in((await tw.tenant("acme", read_only=True)).key)
    path = f"/ui/jobs/{job['jobId']}"
    for page, action in (("/ui/jobs", "New job"), (path, "Pause"), ("/ui/dead-letters", "Replay")):
        assert action in (await visitor.get(page)).text
        seen = await reader.get(page)
        assert seen.status == 200
        assert action not in seen.text
    assert (await reader.get("/ui/new-job")).status == 403
    for target in (path, "/ui/new-job", "/ui/dead-letters/replay"):
        assert (await reader.submit(target, action="cancel")).status == 403
    assert (await tw.job(job))["status"] == "SCHEDULED"


async def test_another_tenant_sees_nothing(tw, stranger):
    job = await tw.create(name="secret-plan", **LATER)
    other = await stranger().sign_in((await tw.tenant("rival")).key)
    assert "secret-plan" not in (await other.get("/ui/jobs")).text
    assert (await other.get(f"/ui/jobs/{job['jobId']}")).status == 404
    assert (await other.submit(f"/ui/jobs/{job['jobId']}", action="cancel")).status == 404
