//! What mail servers and vacation programs write. Lists are in lower case and separated by `|`.

pub const BOUNCE_SUBJECTS: &str = "undeliver|undelivered|returned mail|returned email|returned message|\
    mail delivery|delivery status|delivery fail|delivery notification|delivery report|delivery error|\
    delivery problem|delivery has failed|delivery delayed|delayed mail|failure notice|failure delivery|failed mail|\
    mail failure|mail system error|mail could not be|message could not be|could not send message|non-delivery|\
    nondeliver|non delivery|not delivered|message delivery|unable to deliver|permanent delivery|error sending|\
    warning: message|unzustellbar|nicht zustellbar|non remis|non distribu|no se puede entregar|no entregado|\
    non recapitabile|mancata consegna|não é possível entregar|não entregue|onbestelbaar|olevererbart|\
    kan ikke leveres|nie można dostarczyć|nedoručiteln|не удается доставить|не доставлено|недоставленное|配信不能|\
    配信エラー|送信エラー|メールエラー|エラー通知|未送达|无法投递|退信|無法傳遞|배달되지 않음|전송 실패";

pub const BOUNCE_TEXTS: &str = "this is the mail system|this is the qmail|this is the postfix|mail delivery software|\
    message could not be delivered|mail could not be delivered|message was not delivered|message wasn't delivered|\
    message cannot be delivered|message was undeliverable|message that you sent could not|couldn't be delivered|\
    could not be delivered to|unable to deliver|not able to deliver|wasn't able to deliver|delivery has failed|\
    delivery to the following|did not reach the following|did not reach some|the following address|\
    the following recipient|permanent error|permanent fatal error|permanent failure|delivery problems|\
    delivery failed|user unknown|unknown user|no such user|invalid user|mailbox is full|mailbox full|\
    mailbox unavailable|recipient address rejected|konnte nicht zugestellt|n'a pas pu être remis|\
    no se pudo entregar|не может быть доставлено|送信できませんでした|配信できませんでした|配送できませんでした|届きませんでした";

pub const DELAYS: &str = "delayed|(delay)|delay notification|warning: |warning message only|warning only|\
    not yet been delivered|not been delivered yet|will keep trying|will continue|will be retried|will retry|\
    do not need to resend|don't need to resend|temporarily deferred";

/// Lines that come before the returned copy of the mail.
pub const COPY_STARTS: &str = "copy of the message|copy of your message|copy of the original|original message|\
    original mail|message headers follow|header of the original|returned message|unsent message|message text follows";

pub const AUTO_REPLY_PREFIXES: &str = "automatic reply|automated reply|automatic response|automated response|auto reply|\
    auto-reply|autoreply|auto response|auto-response|autoresponse|out of office autoreply|out of office reply|\
    automatische antwort|abwesenheitsnotiz|réponse automatique|respuesta automática|resposta automática|\
    risposta automatica|automatisch antwoord|automatiskt svar|autosvar|automatisk svar|automaattinen vastaus|\
    odpowiedź automatyczna|automatická odpověď|automatikus válasz|otomatik yanıt|автоматический ответ|автоответ|\
    自動応答|自動返信|自动回复|自动答复|自動回覆|자동 회신";

pub const ABSENCE_PREFIXES: &str = "out of office|out of the office|ooo|auto|away from the office|vacation reply|abwesend|\
    absence du bureau|fuera de la oficina|fuori sede|afwezig|niet aanwezig|frånvaro|不在";

const DAEMONS: &str = "mailerdaemon|maildaemon|maildeliverysystem|maildeliverysubsystem|maildeliveryservice|mdaemon|\
    internetmaildelivery";

const NO_REPLY: &str = "noreply|donotreply|dontreply|nepasrepondre|noresponder|naoresponda|nonrispondere|keineantwort|\
    nichtantworten";

pub fn any_in(list: &str, text: &str) -> bool {
    list.split('|').any(|phrase| text.contains(phrase))
}

pub fn any_starts(list: &str, text: &str) -> bool {
    list.split('|').any(|phrase| text.starts_with(phrase))
}

pub fn is_daemon(role: &str) -> bool {
    any_starts(DAEMONS, role)
}

pub fn is_no_reply(role: &str) -> bool {
    any_in(NO_REPLY, role) || matches!(role, "bounce" | "bounces")
}
