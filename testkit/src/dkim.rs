//! An independent DKIM implementation: Debian's `python3-dkim`.

use std::io::Write;
use std::process::{Command, Stdio};

const PYTHON: &str = "/usr/bin/python3";

const SIGN: &str = "
import base64, dkim, nacl.signing, subprocess, sys
algorithm, domain, length, mail = *sys.argv[1:], sys.stdin.buffer.read()
openssl = lambda *words, **more: subprocess.run(['openssl', *words], capture_output=True, check=True, **more).stdout
if algorithm == 'ed25519-sha256':
    pair = nacl.signing.SigningKey.generate()
    key, public = base64.b64encode(bytes(pair)), bytes(pair.verify_key)
else:
    key = openssl('genrsa', '-traditional', '2048')
    public = openssl('rsa', '-pubout', '-outform', 'DER', input=key)
print(f'v=DKIM1; k={algorithm.split(\"-\")[0]}; p={base64.b64encode(public).decode()}', flush=True)
names = [line.split(b':')[0] for line in mail.split(b'\\r\\n\\r\\n')[0].splitlines() if not line[:1].isspace()]
sys.stdout.buffer.write(dkim.sign(mail, b'test', domain.encode(), key, include_headers=names,
    signature_algorithm=algorithm.encode(), length=length == 'true') + mail)";

const SEAL: &str = "
import base64, dkim, subprocess, sys
domain, results, mail = *sys.argv[1:], sys.stdin.buffer.read()
openssl = lambda *words, **more: subprocess.run(['openssl', *words], capture_output=True, check=True, **more).stdout
key, selector = openssl('genrsa', '-traditional', '2048'), openssl('rand', '-hex', '4').strip()
public = base64.b64encode(openssl('rsa', '-pubout', '-outform', 'DER', input=key)).decode()
print(selector.decode(), f'v=DKIM1; k=rsa; p={public}', flush=True)
names = [line.split(b':')[0] for line in mail.split(b'\\r\\n\\r\\n')[0].splitlines() if not line[:1].isspace()]
seen = f'Authentication-Results: {domain}; {results}\\r\\n'.encode() + mail
seal = dkim.arc_sign(seen, selector, domain.encode(), key, domain.encode(), include_headers=names)
sys.stdout.buffer.write(b''.join(seal) + mail)";

const VERIFY: &str = "
import dkim, sys
records, mail = dict(zip(sys.argv[1::2], sys.argv[2::2])), dkim.DKIM(sys.stdin.buffer.read())
look_up = lambda name, timeout=0: records.get(name.decode().rstrip('.'), '').encode()
for n in range(sum(name.lower() == b'dkim-signature' for name, _ in mail.headers)):
    try: print(mail.verify(n, look_up))
    except dkim.DKIMException: print(False)";

/// Returns whether `python3-dkim` is installed. Tests that sign or verify return early if it is missing.
#[track_caller]
pub fn installed() -> bool {
    crate::installed(PYTHON, &["-c", "import authres, dkim, nacl"])
}

/// Signs every header of a CRLF mail once, with a new key that is published in `dns`. `algorithm` is as in `a=`.
pub fn sign(dns: &crate::Dns, mail: &str, domain: &str, algorithm: &str, with_length: bool) -> String {
    let output = python(SIGN, &[algorithm, domain, &with_length.to_string()], mail.as_bytes());
    let (record, signed) = output.split_once('\n').unwrap();
    dns.set_txt(&format!("test._domainkey.{domain}"), &[record]);
    signed.into()
}

/// Adds the first ARC set to a CRLF mail, with a new key published in `dns`. `results` are the sealer's auth results.
pub fn seal(dns: &crate::Dns, mail: &str, domain: &str, results: &str) -> String {
    let output = python(SEAL, &[domain, results], mail.as_bytes());
    let (key, sealed) = output.split_once('\n').unwrap();
    let (selector, record) = key.split_once(' ').unwrap();
    dns.set_txt(&format!("{selector}._domainkey.{domain}"), &[record]);
    sealed.into()
}

/// Returns whether each signature is valid, from the top. `records` are the names and texts of the key records.
pub fn verify(mail: &[u8], records: &[(String, String)]) -> Vec<bool> {
    let arguments: Vec<&str> = records.iter().flat_map(|(name, text)| [name.as_str(), text]).collect();
    python(VERIFY, &arguments, mail).lines().map(|line| line == "True").collect()
}

fn python(program: &str, arguments: &[&str], input: &[u8]) -> String {
    let mut command = Command::new(PYTHON);
    let mut child =
        command.args(["-c", program]).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "python3-dkim failed");
    String::from_utf8(output.stdout).unwrap()
}
