"""`session.blocked` says what a person is being asked, by whom, and where."""

from subwatch import SessionStatus


def asked(event):
    return [(call.agent_id, call.tool, call.input) for call in event.calls]


async def test_it_names_the_call_the_subagent_and_the_pane(rig):
    await rig.open()
    _, agent = await rig.delegating(tmux="work:@1.%3")
    agent.ask_permission("Bash", command="make deploy")
    await rig.step(1)
    [event] = rig.of("session.blocked")
    assert isinstance(event, SessionStatus)
    assert (event.reason, event.tmux, event.calls[0].description) == ("permission prompt", "work:@1.%3", "Job")
    assert asked(event) == [(agent.agent_id, "Bash", {"command": "make deploy"})]


async def test_it_waits_for_the_call_whose_line_comes_after_the_record(rig):
    session = await rig.working()
    session.block("input needed")
    await rig.step(0.1)
    session.ask("Which database?", "SQLite", "Postgres")
    await rig.step(1)
    [event] = rig.of("session.blocked")
    assert (event.reason, event.calls[0].input["questions"][0]["question"]) == ("input needed", "Which database?")


async def test_a_tool_at_work_is_not_taken_for_the_question(rig):
    session = await rig.working()
    tests, first, second = session.spawn(), session.spawn(), session.spawn()
    tests.call("Bash", command="make test")
    await rig.step(10)
    session.block()
    await rig.step(0.1)
    first.ask_permission("Bash", command="touch one")
    await rig.step(1)
    second.ask_permission("Bash", command="touch two")
    await rig.step(1)
    first.tool_result()
    await rig.step(1)
    told = [[call.input["command"] for call in event.calls] for event in rig.of("session.blocked")]
    assert told == [["touch one", "make test"], ["touch two", "make test"]]


async def test_calls_that_come_and_go_beside_a_question_are_no_new_ones(rig):
    session = await rig.working()
    busy, asking = session.spawn(), session.spawn()
    asking.call("Bash", command="make deploy")
    await rig.step(10)  # A slow hook holds its question up.
    session.block()
    for _ in range(3):
        await rig.step(1)
        busy.call("Read")
        await rig.step(1)
        busy.tool_result()
    assert [asked(event) for event in rig.of("session.blocked")] == [
        [(asking.agent_id, "Bash", {"command": "make deploy"})]
    ]


async def test_a_menu_has_its_own_reason_and_no_call(rig):
    await rig.open()
    rig.claude.start().block("dialog open")
    await rig.step(1)
    assert [(event.reason, event.calls) for event in rig.of("session.blocked")] == [("dialog open", ())]


async def test_it_comes_for_a_session_that_is_found_blocked(rig):
    session = rig.claude.start()
    session.prompt()
    session.ask_permission("Edit", file_path="app.py")
    await rig.open()
    await rig.step(1)
    assert [asked(event) for event in rig.of("session.blocked")] == [[(None, "Edit", {"file_path": "app.py"})]]


async def test_a_further_question_is_told_and_ends_a_wait_though_the_record_does_not_change(rig):
    session = await rig.working()
    first, second = session.spawn(), session.spawn()
    session.answer("Started.")
    first.ask_permission("Bash", command="touch one")
    await rig.step(1)
    second.ask_permission("Bash", command="touch two")
    await rig.step(1)
    mark, record = rig.watcher.mark(), session.record.read_bytes()
    first.tool_result()
    await rig.step(1)
    assert session.record.read_bytes() == record

    [event] = await rig.soon(rig.watcher.wait(session.session_id, after=mark, blocked=True), 1)
    assert asked(event) == [(second.agent_id, "Bash", {"command": "touch two"})]
    assert [event.calls[0].agent_id for event in rig.of("session.blocked")] == [first.agent_id, second.agent_id]


async def test_without_results_no_event_holds_what_was_said(rig):
    await rig.open(results=False)
    session = rig.claude.start()
    session.prompt("SECRET")
    monitor = session.start_monitor("SECRET")
    session.ask_permission("Bash", command="SECRET")
    await rig.step(1)
    session.answer_with({"key": "SECRET"})
    await rig.step(3)
    session.end_monitor(monitor)
    session.answer("SECRET")
    await rig.step(3)
    assert {"session.blocked", "session.answered", "session.settled"} <= set(rig.types)
    assert [event.type for event in rig.events if "SECRET" in event.to_json()] == []
