"""Takes the published Python client through every route, and holds each answer against the client's own types."""

import base64
import inspect
import json
import queue
import re
import smtplib
import sys
import threading
import time
import typing
from datetime import UTC, datetime, timedelta
from email.message import EmailMessage
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import svix
from agentmail import (
    AgentMail,
    MessageReceivedEvent,
    MessageSentEvent,
    Subscribe,
    Subscribed,
)
from agentmail.core.api_error import ApiError
from agentmail.core.pydantic_utilities import parse_obj_as
from agentmail.environment import AgentMailEnvironment

ROOT, KEY, SMTP_PORT = sys.argv[1:]
ANN, BOB = "ann@example.org", "bob@example.org"
BYTES = bytes(range(256))
FILE = {"filename": "data.bin", "content": base64.b64encode(BYTES).decode()}
responses, calls = [], queue.Queue()


class Strict:
    """The client builds its answers without validating them, so this does that after each call."""

    def __init__(self, client):
        self.client = client

    def __getattr__(self, name):
        member = getattr(self.client, name)
        if not inspect.ismethod(member):
            return Strict(member)

        def call(*arguments, **options):
            answer = member(*arguments, **options)
            if answer is not None:
                parse_obj_as(typing.get_type_hints(member)["return"], responses[-1].json())
            return answer

        return call


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        calls.put((self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)))
        self.send_response(204)
        self.end_headers()


def connect(key):
    environment = AgentMailEnvironment(http=ROOT, websockets=ROOT.replace("http", "ws"))
    http = httpx.Client(event_hooks={"response": [responses.append]}, timeout=90)
    return AgentMail(api_key=key, environment=environment, httpx_client=http)


def refusal(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except ApiError as error:
        return error.status_code, responses[-1].json()["name"]
    raise AssertionError(f"{arguments} {options} was not refused")


def download(link):
    return httpx.get(link.download_url).raise_for_status().content


def deliver(to, subject):
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Cc"], mail["Subject"] = f"Ann <{ANN}>", to, BOB, subject
    mail["Message-ID"] = f"<{time.time_ns()}/a+b@example.org>"
    mail.set_content("Is the kettle in stock?\n\nOn Monday, Shop wrote:\n> Hello")
    mail.add_attachment(BYTES, "application", "octet-stream", filename="data.bin")
    with smtplib.SMTP("127.0.0.1", int(SMTP_PORT), local_hostname="client.example.org") as smtp:
        smtp.send_message(mail, to_addrs=[to])
    return mail["Message-ID"]


def inboxes():
    request = {"username": "shop", "display_name": "Shop", "client_id": "one", "metadata": {"team": "a"}}
    inbox = client.inboxes.create(request=request).inbox_id
    assert client.inboxes.create(request=request).inbox_id == inbox
    assert refusal(client.inboxes.create, request={"username": "shop"}) == (403, "AlreadyExistsError")
    other = client.inboxes.create().inbox_id
    first = client.inboxes.list(limit=1)
    second = client.inboxes.list(limit=1, page_token=first.next_page_token)
    assert {first.inboxes[0].inbox_id, second.inboxes[0].inbox_id} == {inbox, other}
    assert [found.inbox_id for found in client.inboxes.search(q="shop").inboxes] == [inbox]
    client.inboxes.update(inbox, display_name="The shop", metadata={"size": 2})
    changed = client.inboxes.get(inbox)
    assert (changed.display_name, changed.metadata) == ("The shop", {"team": "a", "size": 2})
    client.inboxes.delete(other)
    assert refusal(client.inboxes.get, other) == (404, "NotFoundError")
    assert refusal(client.pods.list) == (404, "NotFoundError")
    return inbox


def keys(resource, *scope):
    made = resource.create(*scope, request={"name": "first"})
    assert Strict(connect(made.api_key)).auth.me().scope_type == ("inbox" if scope else "organization")
    assert resource.update(*scope, made.api_key_id, name="second").name == "second"
    assert [key.name for key in resource.list(*scope).api_keys] == [client.api_keys.get(made.api_key_id).name]
    resource.delete(*scope, made.api_key_id)
    assert refusal(connect(made.api_key).inboxes.list) == (401, "UnauthorizedError")


def webhooks(resource, *scope):
    server = HTTPServer(("127.0.0.1", 0), Receiver)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    hook = resource.create(*scope, url=f"http://127.0.0.1:{server.server_port}/", event_types=["message.sent"])
    resource.update(*scope, hook.webhook_id, event_types=["message.received"])
    resource.update_headers(*scope, hook.webhook_id, headers={"x-team": "a"})
    assert resource.get_headers(*scope, hook.webhook_id).header_names == ["x-team"]
    assert resource.list(*scope).webhooks == [resource.get(*scope, hook.webhook_id)]
    sent = deliver(inbox, "For a webhook")
    body, headers = calls.get(timeout=90)
    svix.Webhook(hook.secret).verify(body, headers)
    event = parse_obj_as(MessageReceivedEvent, json.loads(body))
    assert (event.message.message_id, headers["x-team"]) == (sent, "a")
    resource.delete(*scope, hook.webhook_id)


def stream():
    with connect(KEY).websockets.connect() as socket:
        socket.send_subscribe(Subscribe(inbox_ids=[inbox]))
        assert isinstance(socket.recv(), Subscribed)
        received = deliver(inbox, "For a socket")
        event = parse_obj_as(MessageReceivedEvent, json.loads(socket._websocket.recv(90)))
        assert event.message.message_id == received
        reply = client.inboxes.messages.reply(inbox, received, text="Yes.")
        event = parse_obj_as(MessageSentEvent, json.loads(socket._websocket.recv(90)))
        assert (event.send.message_id, event.send.recipients) == (reply.message_id, [ANN])


def messages(resource):
    received = deliver(inbox, "Samovars")
    assert [it.message_id for it in resource.list(inbox, labels=["unread"], subject=["samovar"]).messages] == [received]
    assert [it.message_id for it in resource.search(inbox, q="samovars").messages] == [received]
    assert resource.list(inbox, after=datetime.now(UTC) + timedelta(hours=1)).count == 0
    message = resource.get(inbox, received)
    assert (message.from_, message.cc, message.extracted_text) == (f"Ann <{ANN}>", [BOB], "Is the kettle in stock?")
    assert download(resource.get_attachment(inbox, received, message.attachments[0].attachment_id)) == BYTES
    assert b"Subject: Samovars" in download(resource.get_raw(inbox, received))
    assert resource.update(inbox, received, add_labels="done", remove_labels=["unread"]).labels == ["received", "done"]
    resource.batch_update(inbox, message_ids=[received], add_labels=["again"])
    assert "again" in resource.batch_get(inbox, message_ids=[received, "<none@example.org>"]).messages[0].labels
    assert resource.reply_all(inbox, received, text="To both.").thread_id == message.thread_id
    forwarded = resource.forward(inbox, received, to="carl@example.org", text="Look.")
    assert resource.get(inbox, forwarded.message_id).attachments[0].size == len(BYTES)
    letter = {"to": [ANN], "subject": "News", "html": "<b>News</b>", "attachments": [FILE], "idempotency_key": "news"}
    assert resource.send(inbox, **letter) == resource.send(inbox, **letter)
    assert refusal(resource.send, inbox, to=ANN, text="Hi", headers={"From": BOB}) == (400, "ValidationError")
    doomed = deliver(inbox, "To be deleted")
    resource.delete(inbox, doomed)
    assert refusal(resource.get, inbox, doomed) == (404, "NotFoundError")


def threads(resource, *scope):
    received = deliver(inbox, "Teapots")
    (found,) = resource.search(*scope, q="teapots").threads
    assert [it.message_id for it in resource.get(*scope, found.thread_id).messages] == [received]
    assert download(resource.get_attachment(*scope, found.thread_id, found.attachments[0].attachment_id)) == BYTES
    resource.update(*scope, found.thread_id, add_labels=["tea"])
    assert [it.thread_id for it in resource.list(*scope, labels=["tea"]).threads] == [found.thread_id]
    resource.delete(*scope, found.thread_id)
    assert resource.list(*scope, labels=["tea"]).count == 0


def drafts(resource):
    draft = resource.create(inbox, to=[BOB], subject="Draft", text="First", attachments=[FILE])
    resource.update(inbox, draft.draft_id, text="Second")
    for reader, scope in [(resource, [inbox]), (client.drafts, [])]:
        assert (reader.list(*scope).count, reader.get(*scope, draft.draft_id).text) == (1, "Second")
        assert download(reader.get_attachment(*scope, draft.draft_id, draft.attachments[0].attachment_id)) == BYTES
    assert client.inboxes.messages.get(inbox, resource.send(inbox, draft.draft_id).message_id).text == "Second"
    later = resource.create(inbox, to=[BOB], text="Later", send_at=datetime.now(UTC) + timedelta(days=1))
    assert later.send_status == "scheduled"
    resource.delete(inbox, later.draft_id)
    assert resource.list(inbox).count == 0


def unused_routes():
    used = [f"{it.request.method.lower()} {it.url.raw_path.decode().split('?')[0]}" for it in responses if it.is_success]
    paths = httpx.get(f"{ROOT}/v0/openapi.json").json()["paths"]
    routes = [f"{method} {path}" for path, methods in paths.items() for method in methods]
    return [route for route in routes if not any(re.fullmatch(re.sub("{.*?}", "(%3C.*%3E|[^/]+)", route), it) for it in used)]


client = Strict(connect(KEY))
inbox = inboxes()
for owner, scope in [(client, []), (client.inboxes, [inbox])]:
    keys(owner.api_keys, *scope)
    webhooks(owner.webhooks, *scope)
    threads(owner.threads, *scope)
stream()
messages(client.inboxes.messages)
drafts(client.inboxes.drafts)
# The client has no call for this one.
assert unused_routes() == ["get /v0/inboxes/{inbox_id}/api-keys/{api_key_id}"], unused_routes()
