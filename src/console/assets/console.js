// Submits forms, keeps pages current, and saves the persona editor's fields. The server renders everything.

const TYPING_PAUSE_MS = 700;
const TOAST_MS = 4000;
const RETRY_MS = 3000;
const PRESENCE_MS = 3000;
const UNDO_MS = 4000;
/** The gateway sends an event at least every five seconds. */
const SILENCE_MS = 15000;
const UNREACHABLE = "The gateway cannot be reached.";

/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Control */
/** @typedef {{ text: string, version: string }} Content */
/** @typedef {{ say: string, go: string | null, html: string | null }} Done */

/**
 * @param {ParentNode} root
 * @param {string} selector
 * @returns {HTMLElement[]}
 */
const all = (root, selector) => [...root.querySelectorAll(selector)].filter((it) => it instanceof HTMLElement);

/** @type {(html: string) => Document} */
const parse = (html) => new DOMParser().parseFromString(html, "text/html");

/** @type {(url: string, body: URLSearchParams | FormData | File) => Promise<Response>} */
const post = (url, body) =>
    fetch(url, { method: "POST", body, headers: { "X-CSRF-Token": document.body.dataset.csrf ?? "" } }).catch(
        () => new Response(UNREACHABLE, { status: 503 }),
    );

/** @type {(box: Element, text: string) => void} What stands between backticks is shown as code. */
function write(box, text) {
    const code = (/** @type {string} */ textContent) => Object.assign(document.createElement("code"), { textContent });
    box.replaceChildren(...(text ? text.split("`") : []).map((part, n) => (n % 2 ? code(part) : part)));
}

let toastTimer = 0;

/** @type {(text: string, isError?: boolean) => void} An error, or several lines, stays until it is dismissed. */
function toast(text, isError = false) {
    for (const box of all(document, "#toast")) {
        write(box, text);
        box.classList.toggle("error", isError);
        box.onclick = () => toast("");
    }
    clearTimeout(toastTimer);
    if (text && !isError && !text.includes("\n")) toastTimer = setTimeout(() => toast(""), TOAST_MS);
}

/** @type {(root: ParentNode) => void} */
function localiseTimes(root) {
    const now = new Date();
    for (const time of root.querySelectorAll("time")) {
        const at = new Date(time.dateTime);
        /** @type {Intl.DateTimeFormatOptions} */
        const parts = { hour: "numeric", minute: "2-digit" };
        if (at.toDateString() !== now.toDateString()) Object.assign(parts, { day: "numeric", month: "short" });
        if (at.getFullYear() !== now.getFullYear()) parts.year = "numeric";
        time.textContent = at.toLocaleString(undefined, parts);
        time.title = at.toLocaleString();
    }
}

// Live regions

/** @type {WeakMap<Element, string>} Each child of a live region, as it was served. */
const served = new WeakMap();

/** @type {(child: Element) => string} A child with a key looks after its own contents, and stays while the key does. */
const identify = (child) => child.getAttribute("data-key") ?? child.outerHTML;

/** @type {(child: Element) => string | null} */
const steadyId = (child) => child.getAttribute("data-steady");

/**
 * Keeps each card with buttons in its place, so that a second click cannot land on another. One that has been settled
 * stays without its buttons, and new ones go below.
 * @type {(old: Element[], wanted: Element[]) => void}
 */
function steady(old, wanted) {
    const isEdited = (/** @type {Element} */ card) =>
        [...card.querySelectorAll("textarea")].some((box) => box.value !== box.defaultValue);
    const cards = old.filter(steadyId).flatMap((card) => {
        const successor = wanted.find((child) => steadyId(child) === steadyId(card));
        const isLost = isEdited(card) && !card.hasAttribute("data-sent");
        if (successor || (card.hasAttribute("data-leaves") && !isLost)) return successor ?? [];
        if (!card.hasAttribute("data-gone")) {
            const textContent = isLost ? "Somebody else has settled this. Your edit was not sent." : "Settled.";
            card.append(Object.assign(document.createElement("p"), { role: "status", textContent }));
            card.toggleAttribute("data-gone");
            for (const box of card.querySelectorAll("textarea")) box.readOnly = true;
        }
        return card;
    });
    if (cards.length === 0) return;
    const first = wanted.findIndex(steadyId);
    const at = first >= 0 ? first : cards[0].hasAttribute("data-leaves") ? wanted.length : 0;
    wanted.splice(at, Infinity, ...cards, ...wanted.slice(at).filter((child) => !cards.includes(child)));
}

/** @type {(region: Element, fresh: Element) => void} What has not changed stays, with whatever is open or typed in it. */
function patch(region, fresh) {
    const focused = document.activeElement;
    const typed = [...region.querySelectorAll("textarea")].filter((it) => it.id && it.value !== it.defaultValue);
    const isInUse = typed.length > 0 || [...region.querySelectorAll("input")].some((box) => box.value);
    if (isInUse && region.matches("[data-live=until-typed]")) return;
    const unused = [...region.children];
    const wanted = [...fresh.children].map((child) => {
        const same = unused.findIndex((old) => served.get(old) === identify(child));
        if (same >= 0) return unused.splice(same, 1)[0];
        const copy = /** @type {Element} */ (child.cloneNode(true));
        served.set(copy, identify(copy));
        adoptRegions(copy);
        localiseTimes(copy);
        return copy;
    });
    const ticked = all(region, "input[id]:checked").map((box) => box.id);
    steady([...region.children], wanted);
    for (const child of unused.filter((old) => !wanted.includes(old))) {
        if (fields.some((field) => field.isDirty && child.contains(field.box))) wanted.push(child);
        else child.remove();
    }
    wanted.forEach((child, n) => {
        if (region.children[n] !== child) region.insertBefore(child, region.children[n] ?? null);
    });
    for (const box of ticked.map((id) => document.getElementById(id))) {
        if (box instanceof HTMLInputElement) box.checked = true;
    }
    for (const old of typed) {
        const successor = document.getElementById(old.id);
        if (successor instanceof HTMLTextAreaElement && successor !== old) successor.value = old.value;
    }
    if (focused && focused !== document.activeElement) {
        const isSame = (/** @type {HTMLElement} */ it) =>
            focused.id ? it.id === focused.id : it.getAttribute("href") === focused.getAttribute("href");
        all(region, "a[href], textarea").find(isSame)?.focus({ preventScroll: true });
    }
}

/** @type {(root: ParentNode) => void} */
function adoptRegions(root) {
    for (const child of root.querySelectorAll("[data-live] > *")) served.set(child, identify(child));
}

/** @type {Promise<void>} */
let refreshed = Promise.resolve();
let isRefreshQueued = false;

/** @type {() => Promise<void>} One request at a time, and at most one more behind it. */
function refresh() {
    if (isRefreshQueued) return refreshed;
    isRefreshQueued = true;
    refreshed = refreshed.then(fetchPage).catch(() => {});
    return refreshed;
}

/** @type {() => Promise<void>} */
async function fetchPage() {
    isRefreshQueued = false;
    const versions = new Map(fields.map((field) => [field, field.version]));
    const response = await fetch(location.href);
    if (response.status === 401) {
        for (const notice of all(document, "#offline")) notice.remove();
        toast("You have been logged out.", true);
    }
    if (!response.ok) return;
    const fresh = parse(await response.text());
    // Every setting's field depends on whether persona.json can be read.
    const wasMended = document.querySelector("[data-broken]") && !fresh.querySelector("[data-broken]");
    if (wasMended && !fields.some((field) => field.isDirty)) return location.reload();
    for (const region of all(document, "[data-live]")) {
        const successor = fresh.getElementById(region.id);
        if (successor && region.isConnected) patch(region, successor);
    }
    bindFields();
    for (const field of fields) {
        // A page that was asked for before a save shows the text from before it.
        if (field.version === versions.get(field) && !field.isSending) field.follow(fresh);
    }
}

/** @type {EventSource | undefined} */
let events;
let silenceTimer = 0;

/** @type {(isReachable: boolean) => void} */
function showReach(isReachable) {
    for (const notice of all(document, "#offline")) notice.hidden = isReachable;
    clearTimeout(silenceTimer);
    silenceTimer = setTimeout(
        () => {
            if (document.hidden) return;
            showReach(false);
            listen();
        },
        isReachable ? SILENCE_MS : RETRY_MS,
    );
}

/** @type {() => void} A browser has few connections for one host, so a hidden tab holds none. */
function listen() {
    events?.close();
    if (document.hidden) return;
    const isLive = document.querySelector("main [data-live]:not([data-live=beside])");
    const source = new EventSource("/events");
    source.onmessage = ({ data }) => {
        showReach(true);
        if (isLive && data === "changed") refresh();
    };
    source.onerror = () => {
        showReach(false);
        // The gateway has answered with a refusal, as after logging out.
        if (source.readyState === EventSource.CLOSED) refresh();
    };
    events = source;
}

// Fields that save themselves

class Field {
    /** @param {HTMLElement} box */
    constructor(box) {
        this.box = box;
        this.control = /** @type {Control} */ (box.querySelector("input, textarea, select"));
        this.version = box.dataset.version ?? "";
        this.saved = this.control.value;
        this.saving = Promise.resolve();
        this.timer = 0;
        this.isSending = false;
        /** Whether its text was typed on this page. */
        this.isOwn = false;
        /** @type {Content | undefined} What the file holds, while the person is asked to choose. */
        this.theirs = undefined;
        this.control.addEventListener("change", () => this.save());
        this.control.addEventListener("input", () => {
            this.isOwn = this.control instanceof HTMLTextAreaElement;
            if (!this.theirs) this.say("");
            clearTimeout(this.timer);
            if ("eager" in this.control.dataset) this.timer = setTimeout(() => this.save(), TYPING_PAUSE_MS);
        });
    }

    /** @returns {boolean} */
    get isDirty() {
        return this.control.value !== this.saved;
    }

    /** @type {(text: string, isError?: boolean) => void} */
    say(text, isError = false) {
        for (const status of all(this.box, ".saved")) write(status, text);
        this.control.ariaInvalid = String(isError);
    }

    /** @type {() => Promise<void>} Each save names the version that the one before it made. */
    save() {
        this.saving = this.saving.then(() => this.send()).catch(() => this.retry(UNREACHABLE));
        return this.saving;
    }

    /** @type {(why: string) => void} */
    retry(why) {
        this.isSending = false;
        this.say(`Not saved yet, trying again: ${why}`, true);
        clearTimeout(this.timer);
        this.timer = setTimeout(() => this.save(), RETRY_MS);
    }

    /** @type {() => Promise<void>} */
    async send() {
        if (!this.isDirty || this.theirs) return;
        const { save = "", piece = "" } = this.box.dataset;
        const text = this.control.value;
        this.isSending = true;
        const response = await post(save, new URLSearchParams({ piece, version: this.version, text }));
        const body = await response.text();
        this.isSending = false;
        if (response.status === 409) return this.offerChoice(JSON.parse(body));
        if (response.status >= 500) return this.retry(body);
        // A long file's own message is far above the caret.
        if (this.control.matches(".source")) toast(response.ok ? "" : `Not saved: ${body}`, true);
        if (!response.ok) return this.say(`Not saved: ${body}`, true);
        this.version = JSON.parse(body).version;
        this.saved = text;
        if (!this.isDirty) this.say("Saved");
    }

    /** @type {(theirs: Content) => void} The question stands below the field, so it moves no caret. */
    offerChoice(theirs) {
        if (!this.theirs) {
            const template = /** @type {HTMLTemplateElement} */ (document.getElementById("overtaken"));
            this.box.append(template.content.cloneNode(true));
            for (const button of this.box.querySelectorAll("button")) button.onclick = () => this.choose(button.value);
        }
        this.theirs = theirs;
        this.say("Not saved", true);
        for (const quote of all(this.box, ".overtaken pre")) quote.textContent = theirs.text;
    }

    /** @type {(whose: string) => Promise<void>} */
    async choose(whose) {
        // The file may have changed again since the question was put.
        await refresh();
        if (!this.theirs) return;
        const mine = this.control.value;
        this.adopt(this.theirs);
        if (whose !== "mine") return;
        this.control.value = mine;
        this.isOwn = this.control instanceof HTMLTextAreaElement;
        this.save();
    }

    /** @type {(content: Content) => void} */
    adopt({ text, version }) {
        this.control.value = text;
        this.saved = this.control.value;
        this.version = version;
        this.isOwn = false;
        this.theirs = undefined;
        this.box.querySelector(".overtaken")?.remove();
        this.say("Updated from the file");
    }

    /** @type {(page: Document) => void} Takes over a change in the file, unless that loses an edit or moves the caret. */
    follow(page) {
        const control = /** @type {Control | null} */ (page.getElementById(this.control.id));
        const version = control?.closest("[data-version]")?.getAttribute("data-version");
        if (!control || !version || (version === this.version && !this.theirs)) return;
        const theirs = { text: control.value, version };
        const hasCaret = document.activeElement === this.control && this.control instanceof HTMLTextAreaElement;
        if (theirs.text === this.control.value && !this.theirs) Object.assign(this, { version, saved: theirs.text });
        else if (this.theirs || this.isDirty || this.isOwn || hasCaret) this.offerChoice(theirs);
        else this.adopt(theirs);
    }
}

/** @type {Field[]} */
let fields = [];

/** @type {() => void} Files come and go on disk, and so do their fields. */
function bindFields() {
    fields = all(document, "[data-piece]").map((box) => fields.find((field) => field.box === box) ?? new Field(box));
}

// Forms

/** The latest send that has a time for undoing. */
let sending = Promise.resolve();

/** @type {(event: SubmitEvent) => void} */
function submitInOrder(event) {
    const isWaiting = sendNow;
    const submitted = submit(event, sending).catch(() => {});
    if (sendNow && sendNow !== isWaiting) sending = submitted;
}

/** @type {(event: SubmitEvent, earlier: Promise<void>) => Promise<void>} */
async function submit(event, earlier) {
    const form = /** @type {HTMLFormElement} */ (event.target);
    if (form.method !== "post") return;
    event.preventDefault();
    const question = event.submitter?.dataset.confirm ?? form.dataset.confirm;
    if (form.ariaBusy || form.closest("[data-gone]") || (question && !confirm(question))) return;
    // Sending a form again after a failure must not send a reply twice.
    form.dataset.attempt ||= crypto.getRandomValues(new Uint32Array(4)).join("");
    const data = new FormData(form, event.submitter);
    data.set("attempt", form.dataset.attempt);
    if ("inFolder" in form.dataset) for (const [name, value] of placement()) data.set(name, value);
    const sent = new URLSearchParams([...data].map(([name, value]) => [name, String(value)]));
    const { suggests, atOnce, keeps } = event.submitter?.dataset ?? {};
    form.ariaBusy = "true";
    if ("undo" in form.dataset && suggests === undefined && atOnce === undefined && (await isUndone())) {
        form.ariaBusy = null;
        return toast("Nothing was sent.");
    }
    // A reply that still waits goes first, or it would undo the Resolve that was clicked after it.
    if (!("undo" in form.dataset)) sendNow?.();
    await earlier;
    form.toggleAttribute("data-sent", true);
    await Promise.all(fields.map((field) => field.save()));
    const body = form.enctype === "multipart/form-data" ? data : sent;
    const response = await post(event.submitter?.getAttribute("formaction") ?? form.action, body);
    form.ariaBusy = null;
    form.toggleAttribute("data-sent", response.ok && keeps === undefined);
    const destination = leavingFor;
    leavingFor = "";
    if (!response.ok) return toast(await response.text(), true);
    delete form.dataset.attempt;
    /** @type {Done} */
    const done = await response.json();
    if (suggests !== undefined) return insert(form, done.say);
    if (keeps !== undefined) return toast(done.say);
    conclude(form, sent, { ...done, go: done.go ?? (destination || null) });
}

/** @type {(() => void) | undefined} Ends the time for undoing, while a send waits. */
let sendNow;
/** The link that was clicked meanwhile. It is followed once the send has succeeded. */
let leavingFor = "";

/** @type {() => Promise<boolean>} */
function isUndone() {
    sendNow?.();
    return new Promise((resolve) => {
        const end = (/** @type {boolean} */ undone) => {
            clearTimeout(timer);
            sendNow = undefined;
            toast("");
            resolve(undone);
        };
        const timer = setTimeout(() => end(false), UNDO_MS);
        sendNow = () => end(false);
        toast("Sending in a moment.");
        for (const box of all(document, "#toast")) {
            box.onclick = null;
            const undo = Object.assign(document.createElement("button"), { textContent: "Undo" });
            undo.onclick = (event) => {
                // Otherwise the same click would dismiss the message that confirms it.
                event.stopPropagation();
                end(true);
            };
            box.append(undo);
        }
    });
}

/** @type {(event: MouseEvent) => void} */
function sendBeforeLeaving(event) {
    const link = event.target instanceof Element && event.target.closest("a[href]:not([download])");
    if (!sendNow || !link) return;
    event.preventDefault();
    leavingFor = link.getAttribute("href") ?? "";
    sendNow();
}

/** @type {(form: HTMLFormElement, text: string) => void} It goes below whatever has been typed. */
function insert(form, text) {
    const box = form.querySelector("textarea");
    if (!box || !text) return;
    box.value = box.value.trim() ? `${box.value.trimEnd()}\n\n${text}` : text;
    box.dispatchEvent(new Event("input", { bubbles: true }));
    box.focus();
}

/** @type {(form: HTMLFormElement, sent: URLSearchParams) => void} What was typed while the form was on its way stays. */
function clearSent(form, sent) {
    if (form.enctype === "multipart/form-data") {
        for (const box of form.querySelectorAll("input")) box.value = "";
        for (const box of form.querySelectorAll("select")) box.selectedIndex = 0;
    }
    for (const box of form.querySelectorAll("textarea, input[name=text]")) {
        if (!(box instanceof HTMLTextAreaElement || box instanceof HTMLInputElement)) continue;
        const text = sent.get(box.name) ?? "";
        sessionStorage.removeItem(keyOf(box));
        if (form.hasAttribute("data-steady")) continue;
        if (box.value === text) box.value = box.defaultValue;
        else if (!box.defaultValue && box.value.startsWith(text)) box.setRangeText("", 0, text.length);
    }
}

/** @type {(form: HTMLFormElement, sent: URLSearchParams, done: Done) => void} */
function conclude(form, sent, { say, go, html }) {
    clearSent(form, sent);
    if (go) {
        sessionStorage.setItem("toast", say);
        // To this same page, a browser would only scroll.
        const isHere = go.split("#")[0] === location.pathname + location.search;
        location.assign(go);
        if (isHere) location.reload();
        return;
    }
    toast(say);
    const fragment = html && parse(html).body.firstElementChild;
    if (fragment) {
        document.getElementById(fragment.id)?.replaceWith(fragment);
        fragment.scrollTop = fragment.scrollHeight;
    }
    form.closest("details")?.removeAttribute("open");
    refresh();
}

/** @type {() => string[][]} The folder that files and sites are added to, and the roles that it is limited to. */
const placement = () =>
    [...document.querySelectorAll("input#folder, input#roles")].flatMap((box) =>
        box instanceof HTMLInputElement ? [[box.name, box.value]] : [],
    );

/** @type {(zone: HTMLElement, files: File[]) => Promise<void>} One at a time, so that a bad one costs no other. */
async function upload(zone, files) {
    const [place, outcomes] = [placement(), /** @type {string[]} */ ([])];
    let hasFailed = false;
    for (const [n, file] of files.entries()) {
        for (const status of all(zone, "#uploading"))
            write(status, `Reading ${file.name}, ${n + 1} of ${files.length}…`);
        const isTooLarge = file.size > Number(zone.dataset.maxBytes);
        const response = isTooLarge
            ? new Response("it is too large", { status: 413 })
            : await post(`${zone.dataset.upload}?${new URLSearchParams([...place, ["name", file.name]])}`, file);
        hasFailed ||= !response.ok;
        outcomes.push(
            response.ok ? (await response.json()).say : `Not added: ${file.name}, since ${await response.text()}.`,
        );
        refresh();
    }
    for (const status of all(zone, "#uploading")) write(status, "");
    toast(outcomes.join("\n"), hasFailed);
}

for (const zone of all(document, "[data-upload]")) {
    zone.ondragover = (event) => event.preventDefault();
    zone.ondrop = (event) => {
        event.preventDefault();
        upload(zone, [...(event.dataTransfer?.files ?? [])]);
    };
    zone.onchange = ({ target }) => {
        if (!(target instanceof HTMLInputElement)) return;
        upload(zone, [...(target.files ?? [])]);
        target.value = "";
    };
}

/** @type {(box: Element) => string} What is typed into a box is kept under this, until it is sent or the tab closes. */
const keyOf = (box) => `${location.pathname}#${box.id}`;

let typedAt = 0;

/** @type {(event: Event) => void} */
function keepTyped({ target }) {
    if (!(target instanceof HTMLTextAreaElement && "kept" in target.dataset)) return;
    sessionStorage.setItem(keyOf(target), target.value);
    typedAt = Date.now();
}

/** @type {(box: HTMLElement) => Promise<void>} */
async function reportPresence(box) {
    if (document.hidden) return;
    const typing = String(Date.now() - typedAt < 2 * PRESENCE_MS);
    const response = await post(box.dataset.presence ?? "", new URLSearchParams({ typing }));
    const others = response.ok ? (await response.json()).say : "";
    if (box.textContent !== others) box.textContent = others;
}

/** A thread opens at its newest message, or at the one that the link names, however old that is. */
function openThread() {
    const messages = all(document, "#conversation > article");
    const isMissing = /^#[0-9a-f]{8}/.test(location.hash) && !document.getElementById(location.hash.slice(1));
    const [earlier] = all(document, "#conversation > a.more");
    if (isMissing && earlier) location.replace(`?latest=${10 * messages.length}${location.hash}`);
    else if (!location.hash && !location.search && messages.length > 2) messages.at(-1)?.scrollIntoView();
    if (location.pathname === "/") sessionStorage.setItem("inbox", location.search);
    for (const back of all(document, 'main > a[href="/"]')) {
        back.setAttribute("href", `/${sessionStorage.getItem("inbox") ?? ""}`);
    }
}

/** @type {(event: KeyboardEvent) => void} */
function shortcut(event) {
    const target = /** @type {HTMLElement} */ (event.target);
    if (event.key === "Escape") all(document, "#toast button")[0]?.click();
    if (event.key === "Escape") toast("");
    // Enter in a field for addresses must not send the mail, and in the line of guidance it asks for a draft.
    if (
        event.key === "Enter" &&
        !event.ctrlKey &&
        !event.metaKey &&
        target.matches("[data-undo] input:not([type=file])")
    ) {
        event.preventDefault();
        if (target.matches("[name=guidance]")) all(document, "[data-suggests]")[0]?.click();
    }
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) target.closest("form")?.requestSubmit();
    if (target.matches("input, textarea, select") || event.ctrlKey || event.metaKey || event.altKey) return;
    const rows = all(document, "main a.row");
    if (event.key === "x") target.closest(".pick")?.querySelector("input")?.click();
    if (/^[a-z]$/.test(event.key)) all(document, `[data-shortcut=${event.key}]`)[0]?.click();
    const next = {
        "/": all(document, "input[type=search]")[0],
        j: rows[rows.indexOf(target) + 1],
        k: rows[rows.indexOf(target) - 1],
    }[event.key];
    if (next) event.preventDefault();
    next?.focus();
}

bindFields();
adoptRegions(document);
for (const filter of all(document, ".filters select")) filter.onchange = () => filter.closest("form")?.submit();
for (const box of all(document, ".scrolls")) box.scrollLeft = (box.scrollWidth - box.clientWidth) / 2;
localiseTimes(document);
toast(sessionStorage.getItem("toast") ?? "");
sessionStorage.removeItem("toast");
for (const box of document.querySelectorAll("textarea")) {
    if ("kept" in box.dataset) box.value = sessionStorage.getItem(keyOf(box)) ?? box.value;
}
for (const box of all(document, "[data-presence]")) {
    reportPresence(box);
    setInterval(() => reportPresence(box), PRESENCE_MS);
}
openThread();
listen();
document.addEventListener("input", keepTyped);
document.addEventListener("change", ({ target }) => {
    if (!(target instanceof HTMLSelectElement && target.form)) return;
    if ("submits" in target.dataset) target.form.requestSubmit();
    if ("inserts" in target.dataset) {
        insert(target.form, target.value);
        target.selectedIndex = 0;
    }
});
document.addEventListener("click", sendBeforeLeaving);
document.addEventListener("visibilitychange", listen);
document.addEventListener("submit", submitInOrder);
document.addEventListener("keydown", shortcut);
addEventListener("beforeunload", (event) => {
    if (sendNow || fields.some((field) => field.isDirty || field.theirs)) event.preventDefault();
});
