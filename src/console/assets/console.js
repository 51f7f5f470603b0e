// Submits forms, keeps pages current, and saves the persona editor's fields. The server renders everything.

const TYPING_PAUSE_MS = 700;
const TOAST_MS = 4000;
const RETRY_MS = 3000;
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

/** @type {(url: string, body: URLSearchParams | File) => Promise<Response>} */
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

/** @type {(region: Element, fresh: Element) => void} What has not changed stays, with whatever is open or typed in it. */
function patch(region, fresh) {
    const focused = document.activeElement;
    const typed = [...region.querySelectorAll("textarea")].filter((it) => it.id && it.value !== it.defaultValue);
    if (typed.length > 0 && region.matches("[data-live=until-typed]")) return;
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
    for (const child of unused) {
        if (fields.some((field) => field.isDirty && child.contains(field.box))) wanted.push(child);
        else child.remove();
    }
    wanted.forEach((child, n) => {
        if (region.children[n] !== child) region.insertBefore(child, region.children[n] ?? null);
    });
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
    if (response.status === 401) toast("You have been logged out.", true);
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

/** @type {(event: SubmitEvent) => Promise<void>} */
async function submit(event) {
    const form = /** @type {HTMLFormElement} */ (event.target);
    if (form.method !== "post") return;
    event.preventDefault();
    const question = event.submitter?.dataset.confirm ?? form.dataset.confirm;
    if (form.ariaBusy || (question && !confirm(question))) return;
    // Sending a form again after a failure must not send a reply twice.
    form.dataset.attempt ||= crypto.getRandomValues(new Uint32Array(4)).join("");
    const body = new URLSearchParams({ attempt: form.dataset.attempt });
    for (const [name, value] of new FormData(form)) body.append(name, String(value));
    if ("inFolder" in form.dataset) for (const [name, value] of placement()) body.set(name, value);
    form.ariaBusy = "true";
    await Promise.all(fields.map((field) => field.save()));
    const response = await post(event.submitter?.getAttribute("formaction") ?? form.action, body);
    form.ariaBusy = null;
    if (!response.ok) return toast(await response.text(), true);
    delete form.dataset.attempt;
    conclude(form, body, await response.json());
}

/** @type {(form: HTMLFormElement, sent: URLSearchParams) => void} What was typed while the form was on its way stays. */
function clearSent(form, sent) {
    for (const box of form.querySelectorAll("textarea, input[name=text]")) {
        if (!(box instanceof HTMLTextAreaElement || box instanceof HTMLInputElement)) continue;
        const text = sent.get(box.name) ?? "";
        if (box.value === text) box.value = box.defaultValue;
        else if (!box.defaultValue && box.value.startsWith(text)) box.setRangeText("", 0, text.length);
    }
}

/** @type {(form: HTMLFormElement, sent: URLSearchParams, done: Done) => void} */
function conclude(form, sent, { say, go, html }) {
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
    clearSent(form, sent);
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

/** @type {(event: MouseEvent) => void} Choosing another message to answer loads a page, and keeps what was typed. */
function keepTyped(event) {
    const box = document.getElementById("reply");
    const isRetargeting = event.target instanceof Element && event.target.closest("[data-retarget]");
    if (isRetargeting && box instanceof HTMLTextAreaElement) sessionStorage.setItem(location.pathname, box.value);
}

/** @type {(event: KeyboardEvent) => void} */
function shortcut(event) {
    const target = /** @type {HTMLElement} */ (event.target);
    if (event.key === "Escape") toast("");
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) target.closest("form")?.requestSubmit();
    if (target.matches("input, textarea, select") || event.ctrlKey || event.metaKey || event.altKey) return;
    const rows = all(document, "main a.row");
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
for (const box of all(document, "#reply")) {
    if (box instanceof HTMLTextAreaElement) box.value ||= sessionStorage.getItem(location.pathname) ?? "";
}
sessionStorage.removeItem(location.pathname);
listen();
document.addEventListener("click", keepTyped);
document.addEventListener("visibilitychange", listen);
document.addEventListener("submit", submit);
document.addEventListener("keydown", shortcut);
addEventListener("beforeunload", (event) => {
    if (fields.some((field) => field.isDirty || field.theirs)) event.preventDefault();
});
