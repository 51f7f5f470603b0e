// An OpenID provider on loopback, at which anyone can log in as any address. Those at unverified.example are not verified.

const [library, port, redirect] = process.argv.slice(2);
const { default: Provider } = await import(library);
const provider = new Provider(`http://127.0.0.1:${port}`, {
    clients: [{ client_id: "desk", client_secret: "a secret+", redirect_uris: [redirect] }],
    claims: { email: ["email", "email_verified"] },
    findAccount: (_, id) => ({
        accountId: id,
        claims: () => ({ sub: id, email: id, email_verified: !id.endsWith("@unverified.example") }),
    }),
});
provider.listen(Number(port), "127.0.0.1", () => console.log("listening"));
