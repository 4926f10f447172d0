"""An MCP server on stdio. Its one tool, `build`, stands at the gate of that name."""

import json
import subprocess
import sys


def answer(request: dict) -> dict:
    match request["method"]:
        case "initialize":
            return {
                "protocolVersion": request["params"]["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "ci", "version": "1"},
            }
        case "tools/list":
            return {"tools": [{"name": "build", "description": "Build it", "inputSchema": {"type": "object"}}]}
        case "tools/call":
            subprocess.run(["hold", "build"], check=True)
            return {"content": [{"type": "text", "text": "Built."}]}
    return {}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": answer(request)}), flush=True)
