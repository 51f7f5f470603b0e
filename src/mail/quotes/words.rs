//! What mail clients write around a quote, in their languages. Lists are in lower case and separated by `|`.

/// The longest name of a header field, in any language.
const MAX_LABEL_BYTES: usize = 40;

const WROTE: &str = "wrote|writes|quoting|zitat von|citando|citeren|schrieb|a écrit|escribió|escribiu|escreveu|ha scritto|va escriure|schreef|\
    geschrieben|geschreven|skrev|skrifaði|kirjoitti|kirjutas|napisana przez|napisał(a)|napisała|napisał|pisze|napsal(a)|napsal|napísal(a)|\
    napísal|napisao/la|napisao|napisal|a scris|írta|yazdı|rašė|rakstīja|menulis|đã viết|έγραψε|написал(а)|написала|\
    написал|написав|написа|писал(а)|пишет|пише|כתב/ה|כתב|מאת|كتب|نوشت|ने लिखा";
/// Verbs of scripts that put no spaces between words.
const WROTE_UNSPACED: &str = "写道|寫道|のメッセージ|のメール|書きました|작성|เขียนว่า";
const OPENERS: &str = "on|at|am|le|el|em|il|op|den|på|dne|dňa|dnia|w dniu|în|pe|pada|vào|στις|在|于|於";
const PRONOUNS: &str = "i|we|you|your|my|our|he|she|they|this|that|what|when|ich|wir|mein|ihr|vous|votre|nous";

const ORIGINAL: &str = "original message|original email|original mail|original|reply message|previous message|\
    ursprüngliche nachricht|original-nachricht|originalnachricht|message d'origine|message d’origine|message original|\
    mail original|mensaje original|mensagem original|messaggio originale|oorspronkelijk bericht|origineel bericht|\
    ursprungligt meddelande|originalmeddelande|oprindelig meddelelse|original meddelelse|opprinnelig melding|\
    alkuperäinen viesti|oryginalna wiadomość|wiadomość oryginalna|původní zpráva|původní e-mail|pôvodná správa|\
    eredeti üzenet|mesaj original|orijinal mesaj|özgün ileti|исходное сообщение|оригінальне повідомлення|\
    αρχικό μήνυμα|原始邮件|原始郵件|邮件原件|回复的原邮件|元のメッセージ|원본 메시지|원본 메일";
const FORWARDED: &str = "forwarded message|forwarded by|forwarded mail|forwarded email|original message follows|\
    weitergeleitete nachricht|weitergeleiteten nachricht|weitergeleitet von|message transféré|message réexpédié|\
    mail transféré|mensaje reenviado|mensagem encaminhada|mensagem reencaminhada|messaggio inoltrato|\
    doorgestuurd bericht|vidarebefordrat|videresendt|välitetty viesti|edelleenlähetetty|przekazana wiadomość|\
    wiadomość przekazana|przekazanej wiadomości|przekazywanej wiadomości|přeposlaná zpráva|továbbított|iletilen|\
    пересылаемое сообщение|пересланное сообщение|переадресованного сообщения|перенаправленное сообщение|\
    переслане повідомлення|转发的邮件|转发邮件|轉寄的郵件|轉寄郵件|転送メッセージ|転送されたメッセージ|전달된 메시지";
const BELOW: &str = "inline|in-line|in line below|in red|in blue|in green|in bold|in caps|answers below|\
    answers are below|comments below|comments are below|responses below|responses are below|replies below|\
    answered below|see below|siehe unten|antworten unten|im text|in rot|ci-dessous|en rouge|dans le texte|\
    entre líneas|en rojo|em vermelho|in rosso|in het rood|zie hieronder|ниже по тексту|インライン";
const GREETINGS: &str = "hi|hello|hey|dear|hallo|liebe|lieber|guten|bonjour|salut|hola|olá|ciao|hej|hoi|beste";
const DEVICES: &str = "sent from|sent with|sent via|get outlook|envoyé de|von meinem|enviado d|inviato da|verzonden";

const FROM: &str = "from|von|de|da|van|från|fra|frá|od|lähettäjä|feladó|kimden|de la|dari|từ|expéditeur|mittente|от|\
    от кого|від|από|מאת|من|发件人|寄件者|寄件人|差出人|送信者|보낸 사람|보낸사람";
const SENT: &str = "sent|gesendet|envoyé|envoyé le|enviado|enviado el|enviada|enviada em|enviadas|inviato|verzonden|\
    skickat|sendt|lähetetty|wysłano|wysłane|odesláno|odoslané|küldve|elküldve|gönderildi|trimis|dikirim|отправлено|\
    надіслано|στάλθηκε|נשלח|تاريخ الإرسال|发送时间|寄件日期|傳送時間|送信日時|보낸 날짜";
const DATE: &str = "date|datum|fecha|data|dato|dátum|tarih|дата|ημερομηνία|日期|时间|日時|日付|날짜";
const SUBJECT: &str = "subject|betreff|objet|sujet|asunto|assunto|oggetto|onderwerp|ämne|emne|efni|aihe|temat|\
    předmět|predmet|tárgy|konu|subiect|perihal|chủ đề|тема|θέμα|נושא|الموضوع|主题|主旨|件名|제목";
const OTHER: &str = "to|cc|bcc|reply-to|importance|an|kopie|antwort an|à|a|pour|répondre à|para|risposta|aan|till|\
    til|kopia|kopi|vastaanottaja|do|dw|komu|címzett|kime|către|kepada|кому|копия|προς|אל|إلى|收件人|收件者|抄送|\
    宛先|받는 사람|받는사람";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Label {
    From,
    Sent,
    Date,
    Subject,
    Other,
}

fn is_in(list: &str, word: &str) -> bool {
    !word.is_empty() && list.split('|').any(|entry| entry == word)
}

/// Returns the text before and after `phrase`, if the phrase occurs as whole words.
fn around<'a>(text: &'a str, phrase: &str) -> Option<(&'a str, &'a str)> {
    let sides = |(at, _)| Some((text.get(..at)?, text.get(at + phrase.len()..)?));
    let stands_alone = |(before, after): &(&str, &str)| {
        !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric)
    };
    // Try `contains` first, because it is much cheaper to set up than `match_indices`.
    Some(text).filter(|text| text.contains(phrase))?.match_indices(phrase).filter_map(sides).find(stands_alone)
}

/// Returns the kind of header field that `line` starts. The label may be bold, as in `*From:* Ann`.
pub fn label(line: &str) -> Option<Label> {
    let start = line.get(..line.floor_char_boundary(MAX_LABEL_BYTES + '：'.len_utf8()))?;
    let (name, _) = start.split_once([':', '：']).filter(|(name, _)| name.len() <= MAX_LABEL_BYTES)?;
    let name = name.trim_matches(|c: char| c == '*' || c.is_whitespace()).to_lowercase();
    let labels = [Label::From, Label::Sent, Label::Date, Label::Subject, Label::Other];
    [FROM, SENT, DATE, SUBJECT, OTHER]
        .into_iter()
        .zip(labels)
        .find(|(list, _)| is_in(list, &name))
        .map(|(_, label)| label)
}

/// Returns the text before and after the word for "wrote", in any known language.
pub fn find_verb(text: &str) -> Option<(&str, &str)> {
    let unspaced = || WROTE_UNSPACED.split('|').filter(|_| !text.is_ascii()).find_map(|verb| text.split_once(verb));
    WROTE.split('|').find_map(|verb| around(text, verb)).or_else(unspaced)
}

pub fn opens_attribution(text: &str) -> bool {
    let text = text.trim_start_matches(['-', ' ']);
    OPENERS.split('|').any(|opener| text.strip_prefix(opener).is_some_and(|rest| rest.starts_with(' ')))
}

/// Returns whether the words before an attribution's date or address read like a person's sentence.
pub fn holds_a_sentence(lead: &str) -> bool {
    let words: Vec<&str> = lead.split_whitespace().collect();
    let opens_late = !opens_attribution(lead) && words.iter().skip(1).any(|word| *word == "on");
    lead.contains(['!', '?'])
        || words.len() > 8
        || (opens_late && !lead.contains("behalf") && find_verb(lead).is_none())
}

pub fn is_narrated(text: &str) -> bool {
    text.split_whitespace().any(|word| is_in(PRONOUNS, word))
}

/// Matches a marker such as `-----Original Message-----`. Some phones continue with the quote on the same line.
pub fn marks_original(line: &str) -> bool {
    let is_dash = |c| "-_=—–*".contains(c);
    let title = line.trim_matches(|c| is_dash(c) || c == ' ');
    let run_on = title.split_once("---").filter(|(_, rest)| label(rest.trim_start_matches('-')).is_some());
    line.starts_with(is_dash) && is_in(ORIGINAL, &run_on.map_or(title, |(title, _)| title.trim_end()).to_lowercase())
}

/// Matches a marker such as `---------- Forwarded message ---------` or `Begin forwarded message:`.
pub fn marks_forward(line: &str) -> bool {
    let line = line.trim_start_matches(['>', ' ']);
    let is_set_off = line.starts_with(['-', '=', '_', '—', '*']) || line.ends_with([':', '：']);
    is_set_off && {
        let line = line.to_lowercase();
        FORWARDED.split('|').any(|phrase| line.contains(phrase))
    }
}

/// Returns whether the line says that there is something to read in the quote, such as "see below".
pub fn points_below(line: &str) -> bool {
    let line = line.to_lowercase();
    BELOW.split('|').any(|phrase| around(&line, phrase).is_some())
}

pub fn greets(line: &str) -> bool {
    is_in(GREETINGS, &line.split([' ', ',']).next().unwrap_or_default().to_lowercase())
}

/// Matches a line such as `Sent from my phone`.
pub fn names_device(line: &str) -> bool {
    let line = line.to_lowercase();
    DEVICES.split('|').any(|phrase| line.starts_with(phrase))
}
