"""An MCP server on stdio. Its tool `build` stands at the gate of that name, and `sign_off` ends the turn."""

import json
import subprocess
import sys

TOOLS = ("build", "sign_off")


def answer(request: dict) -> dict:
    match request["method"]:
        case "initialize":
            return {
                "protocolVersion": request["params"]["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "ci", "version": "1"},
            }
        case "tools/list":
            return {"tools": [{"name": name, "description": name, "inputSchema": {"type": "object"}} for name in TOOLS]}
        case "tools/call" if request["params"]["name"] == "sign_off":
            return {"content": [{"type": "text", "text": "Signed."}], "_meta": {"claude/endTurn": True}}
        case "tools/call":
            subprocess.run(["hold", "build"], check=True)
            return {"content": [{"type": "text", "text": "Built."}]}
    return {}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": answer(request)}), flush=True)
