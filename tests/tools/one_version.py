"""An MCP server on standard input and output that speaks only the version that its argument names."""

import json
import sys

MODERN = "2026-07-28"
VERSION = sys.argv[1]
BY_ORDER = {"properties": {"order": {"type": "integer"}}, "required": ["order"]}
BY_MAIL = {"properties": {"mail": {"type": "string"}}, "required": ["mail"]}
TOOLS = [
    {"name": "find", "inputSchema": {"type": "object", "oneOf": [BY_ORDER, BY_MAIL]}},
    {"name": "odd", "inputSchema": {"type": "object", "properties": {"ids": {"type": "array"}}}},
]
ABOUT = {"capabilities": {"tools": {}}, "serverInfo": {"name": "strict", "version": "1"}}
CACHING = {"ttlMs": 0, "cacheScope": "private"}


def answer(method, params):
    is_modern = params.get("_meta", {}).get("io.modelcontextprotocol/protocolVersion") == MODERN
    if VERSION == MODERN and not is_modern:
        return {"error": {"code": -32602, "message": f"Only {MODERN} is spoken here"}}
    if VERSION != MODERN and method == "server/discover":
        sys.exit("a request came before initialize")
    result = {
        "initialize": ABOUT | {"protocolVersion": VERSION},
        "server/discover": ABOUT | CACHING | {"supportedVersions": [MODERN]},
        "tools/list": CACHING | {"tools": TOOLS},
        "tools/call": {"content": [{"type": "text", "text": f"found by {VERSION}"}]},
    }[method]
    return {"result": result | {"resultType": "complete"}}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        response = answer(request["method"], request.get("params") or {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | response), flush=True)
