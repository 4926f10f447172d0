"""Lines that the simulator does not write, in the shapes that the real CLI gave them."""

import uuid

GOAL = "the tests pass"
OVERRIDDEN = "A hook blocked the turn from ending 9 consecutive times\u2014overriding and ending turn."


def text(words):
    return {"type": "text", "text": words}


def call(tool="Bash", id="call", **given):
    return {"type": "tool_use", "id": id, "name": tool, "input": given}


def reply(speaker, *blocks, stop="end_turn", id=..., usage=None, model="claude-opus-4-5", **fields):
    """One reply, with a line for each block."""
    message = {
        "id": f"msg_{uuid.uuid4().hex}" if id is ... else id,
        "role": "assistant",
        "model": model,
        "stop_reason": stop,
        "usage": {"input_tokens": 100, "output_tokens": 10} | (usage or {}),
    }
    for block in blocks:
        speaker._write("assistant", message=message | {"content": [block]}, **fields)


def result(speaker, words="", id="call", **fields):
    speaker._user([{"type": "tool_result", "tool_use_id": id, "content": words}], **fields)


def break_off(speaker):
    """The stream broke after a call. The CLI runs the call, notes the error, and goes on."""
    reply(speaker, call(), stop="tool_use")
    result(speaker)
    error = text("API Error: Server error mid-response.")
    reply(speaker, error, stop="tool_use", model="<synthetic>", isApiErrorMessage=True, error="server_error")


def end_turn(session):
    if session._is_terminal:
        session._system("turn_duration")
    session._end_turn()


def command(session, name, arguments, output, **fields):
    session._user(f"<command-name>{name}</command-name>\n<command-args>{arguments}</command-args>")
    session._user(f"<local-command-stdout>{output}</local-command-stdout>", **fields)


def set_goal(session, **fields):
    session.set_status("busy")
    session._attach("goal_status", met=False, sentinel=True, condition=GOAL)
    command(session, "/goal", GOAL, f"Goal set: {GOAL}", **fields)
    session._hear("A session-scoped Stop hook is now active.", isMeta=True)


def judge_goal(session, **judgement):
    session._attach("goal_status", condition=GOAL, **judgement)


def goal_hook_ran(session, **hook):
    session._system("stop_hook_summary", hookInfos=[{"command": GOAL, "promptText": GOAL, **hook}])


def turn_down(speaker):
    """It answers, and a stop hook objects."""
    reply(speaker, text("I think it is done."))
    speaker._user("Stop hook feedback:\n[check]: No.", isMeta=True)


def synthetic_prompt(session, words, source):
    session._submit(words)
    framed = f"[MESSAGE FROM NON-USER SOURCE - NOT USER INPUT]\n{words}"
    session._hear(framed, isMeta=True, origin={"kind": "unclassified"}, promptSource=source)
