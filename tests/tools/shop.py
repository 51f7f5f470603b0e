"""An order system on the official MCP SDK. With a port as its argument it speaks streamable HTTP."""

import os
import sys
from typing import Any

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server = MCPServer("shop", log_level="ERROR")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def status(order: int, ctx: Context) -> dict[str, Any]:
    """Says where an order is."""
    if order < 0:
        raise ToolError("there is no such order")
    return {
        "order": order,
        "speaker": (ctx.request_context.meta or {}).get("protege/speaker"),
        "token": (ctx.headers or {}).get("authorization"),
        "variables": sorted(name for name in os.environ if name.endswith("_KEY")),
    }


@server.tool()
async def refund(order: int, then: str = "answer") -> str:
    """Pays an order back."""
    async with await anyio.open_file("refunds", "a") as refunds:
        await refunds.write(f"{order}\n")
    if then == "hang":
        await anyio.sleep(120)
    elif then == "die":
        os._exit(1)
    return "refunded"


if len(sys.argv) > 1:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
