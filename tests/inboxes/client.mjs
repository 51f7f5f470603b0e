// Takes the published TypeScript client through every route, and holds each answer against the client's own types.

import assert from "node:assert/strict";
import { createRequire } from "node:module";

const require = createRequire(new URL("../../target/node/", import.meta.url));
const { AgentMailClient } = require("agentmail");
const [baseUrl, apiKey] = process.argv.slice(2);
const used = [];
const file = { filename: "a.txt", content: btoa("Tea") };

// The client tells its parsers not to validate, so each is made to.
let validated = 0;
function makeStrict(schemas) {
    for (const schema of Object.values(schemas)) {
        if (!schema.parseOrThrow) {
            makeStrict(schema);
        } else if (!schema.isStrict) {
            const parse = schema.parseOrThrow;
            schema.isStrict = true;
            schema.parseOrThrow = (raw) => {
                validated += 1;
                return parse(raw, { unrecognizedObjectKeys: "passthrough" });
            };
        }
    }
}
makeStrict(require("agentmail/serialization"));

async function recordingFetch(url, request) {
    const response = await fetch(url, request);
    if (response.ok) {
        used.push(`${request.method.toLowerCase()} ${new URL(url).pathname}`);
    }
    return response;
}

const connect = (apiKey) => new AgentMailClient({ baseUrl, apiKey, fetch: recordingFetch });
const download = async (link) => (await fetch((await link).downloadUrl)).text();
const client = connect(apiKey);
const { messages, drafts } = client.inboxes;
const { inboxId: inbox } = await client.inboxes.create({ username: "shop", clientId: "one" });
const { inboxId: buyer } = await client.inboxes.create();

/** Writes from one inbox to the other, and waits for it there. */
async function deliver(subject) {
    await messages.send(buyer, { to: inbox, cc: ["bob@example.org"], subject, text: "Hello", attachments: [file] });
    return (await messages.list(inbox, { subject: [subject] }, { queryParams: { wait: 50 } })).messages[0];
}

assert.equal((await client.inboxes.list()).count, 2);
assert.equal((await client.inboxes.search({ q: "shop" })).inboxes[0].inboxId, inbox);
await client.inboxes.update(inbox, { displayName: "The shop" });
assert.equal((await client.inboxes.get(inbox)).displayName, "The shop");
await assert.rejects(client.pods.list(), { statusCode: 404 });

for (const [{ apiKeys, webhooks, threads, drafts: reader }, ...scope] of [[client], [client.inboxes, inbox]]) {
    const key = await apiKeys.create(...scope, { name: "first" });
    assert.equal((await connect(key.apiKey).auth.me()).scopeType, scope.length ? "inbox" : "organization");
    await apiKeys.update(...scope, key.apiKeyId, { name: "second" });
    assert.deepEqual((await apiKeys.list(...scope)).apiKeys, [await client.apiKeys.get(key.apiKeyId)]);
    await apiKeys.delete(...scope, key.apiKeyId);

    const { webhookId } = await webhooks.create(...scope, { url: `${baseUrl}/nothing`, eventTypes: ["message.sent"] });
    await webhooks.update(...scope, webhookId, { eventTypes: ["message.bounced"] });
    await webhooks.updateHeaders(...scope, webhookId, { headers: { "x-team": "a" } });
    assert.deepEqual((await webhooks.getHeaders(...scope, webhookId)).headerNames, ["x-team"]);
    assert.deepEqual((await webhooks.list(...scope)).webhooks, [await webhooks.get(...scope, webhookId)]);
    await webhooks.delete(...scope, webhookId);

    const { threadId, attachments } = await deliver(`Teapots${scope.length}`);
    const found = await threads.search(...scope, { q: `teapots${scope.length}` });
    assert.ok(found.threads.some((thread) => thread.threadId === threadId));
    assert.equal((await threads.get(...scope, threadId)).messages[0].text, "Hello");
    assert.equal(await download(threads.getAttachment(...scope, threadId, attachments[0].attachmentId)), "Tea");
    await threads.update(...scope, threadId, { addLabels: ["tea"] });
    assert.equal((await threads.list(...scope, { labels: ["tea", "received"] })).count, 1);
    await threads.delete(...scope, threadId);

    const draft = await drafts.create(inbox, { to: ["ann@example.org"], text: "First", attachments: [file] });
    await drafts.update(inbox, draft.draftId, { text: "Second" });
    assert.equal((await reader.list(...scope)).count, 1);
    assert.equal((await reader.get(...scope, draft.draftId)).text, "Second");
    assert.equal(
        await download(reader.getAttachment(...scope, draft.draftId, draft.attachments[0].attachmentId)),
        "Tea",
    );
    await (scope.length ? drafts.send(inbox, draft.draftId, {}) : drafts.delete(inbox, draft.draftId));
}

const socket = await client.websockets.connect();
const next = (isIt) => new Promise((resolve) => socket.on("message", (event) => isIt(event) && resolve(event)));
socket.sendSubscribe({ type: "subscribe", inboxIds: [inbox] });
await next((event) => event.type === "subscribed");
const [event, { messageId, threadId, attachments }] = await Promise.all([
    next((event) => event.eventType === "message.received"),
    deliver("Samovars"),
]);
assert.equal(event.message.messageId, messageId);
socket.close();

assert.equal((await messages.search(inbox, { q: "samovars" })).messages[0].messageId, messageId);
assert.deepEqual((await messages.get(inbox, messageId)).cc, ["bob@example.org"]);
assert.match(await download(messages.getRaw(inbox, messageId)), /Subject: Samovars/);
assert.equal(await download(messages.getAttachment(inbox, messageId, attachments[0].attachmentId)), "Tea");
await messages.update(inbox, messageId, { removeLabels: "unread" });
await messages.batchUpdate(inbox, { messageIds: [messageId], addLabels: ["done"] });
const batch = await messages.batchGet(inbox, { messageIds: [messageId] });
assert.deepEqual(batch.messages[0].labels.toSorted(), ["done", "received"]);
assert.equal((await messages.reply(inbox, messageId, { text: "Yes." })).threadId, threadId);
assert.equal((await messages.replyAll(inbox, messageId, { text: "Yes, both." })).threadId, threadId);
await messages.forward(inbox, messageId, { to: "carl@example.org" });
await messages.delete(inbox, messageId);
await assert.rejects(messages.get(inbox, messageId), { statusCode: 404 });
await client.inboxes.delete(buyer);

const { paths } = await (await fetch(`${baseUrl}/v0/openapi.json`)).json();
const routes = Object.entries(paths).flatMap(([path, methods]) => Object.keys(methods).map((it) => `${it} ${path}`));
const isUsed = (route) => used.some((it) => new RegExp(`^${route.replace(/{.*?}/g, "[^/]+")}$`).test(it));
// The client has no call for this one.
assert.deepEqual(
    routes.filter((route) => !isUsed(route)),
    ["get /v0/inboxes/{inbox_id}/api-keys/{api_key_id}"],
);
assert.ok(validated > 50, `only ${validated} answers were validated`);
