use super::{HEAD, read};

fn new_text(body: &str) -> String {
    read(&format!("{HEAD}\n{body}")).new_text
}

#[test]
fn history_under_an_attribution_is_cut() {
    let wrapped = format!("On Mon, 3 Mar 2025 at 10:00, Support <\n{}@mail.example.org>\nwrote:", "k".repeat(52));
    for attribution in [
        &wrapped,
        "On Mon 3 Mar 2025 at 10:00, My Shop <s@example.org> wrote:",
        "On 03/03/25 10:00, Support wrote:",
        "On Mon, Mar 03, 2025 at 10:00:00AM +0100, you wrote:",
        "Support <s@example.org> writes:",
        "Quoting Support <s@example.org>:",
        "Support wrote:",
        "3 Mar 2025, 10:00 by s@example.org:",
        "* Support <s@example.org> [2025-03-03 10:00]:",
        "Support <s@example.org> hat am 03.03.2025 10:00 CET geschrieben:",
        "Am 03.03.2025 um 10:00 schrieb Support <s@example.org\n>:",
        "Support <s@example.org> schrieb am Mo., 3. März 2025,\n10:00:",
        "Le lun. 3 mars 2025 à 10:00, Support <s@example.org> a\nécrit\u{A0}:",
        "El lun, 3 mar 2025 a las 10:00, Support (<s@example.org>) escribió:",
        "Em seg., 3 de mar. de 2025 às 10:00, Support <s@example.org>\nescreveu:",
        "Il giorno lun 3 mar 2025 alle ore 10:00 Support <s@example.org> ha\nscritto:",
        "Op 3 mrt. 2025 om 10:00 heeft Support <s@example.org> het volgende geschreven:",
        "man. 3. mar. 2025 kl. 10.00 skrev Support <s@example.org>:",
        "ma 3. maalisk. 2025 klo 10.00 Support (s@example.org) kirjoitti:",
        "W dniu 3.03.2025 o 10:00, Support pisze:",
        "Wiadomość napisana przez Support <s@example.org> w dniu 03.03.2025, o godz. 10:00:",
        "пн, 3 мар. 2025 г. в 10:00, Support <s@example.org>:",
        "Support <s@example.org>, 3 Mar 2025 Pzt, 10:00 tarihinde şunu yazdı:",
        "Support <s@example.org> 于2025年3月3日周一 10:00写道：",
        "2025年3月3日(月) 10:00 Support <s@example.org>:",
        "2025년 3월 3일 (월) 오전 10:00, Support <s@example.org>님이 작성:",
        "2025-03-03 10:00 GMT+01:00 Support <\ns@example.org>:",
        "------- Original Message -------\nOn Monday, March 3rd, 2025 at 10:00, Support <s@example.org> wrote:",
    ] {
        for gap in ["\n", "\n\n"] {
            let body = format!("On 1 May 2024 I paid.{gap}{attribution}{gap}> Old words\n>\n>> Older\n");
            assert_eq!(new_text(&body), "On 1 May 2024 I paid.", "{attribution}");
        }
    }
}

#[test]
fn history_in_other_styles_is_cut() {
    for history in [
        "-----Original Message-----\nFrom: Support\nSent: Monday\n\nOld",
        "________________________________\nFrom: Support\nSent: 3 March 2025\nTo: Ann\nSubject: Order\n\nOld",
        "*Von:* Support <s@example.org>\n*Gesendet:* Montag\n*An:* Ann\n*Betreff:* Order\n\nOld",
        "De : Support <s@example.org>\n\nEnvoyé : lundi\n\nÀ : Ann\n\nObjet : Order\n\nOld",
        "发件人： Support\n发送时间： 2025-03-03 10:00\n收件人： Ann\n主题： Order\nOld",
        "Date: Mon, 3 Mar 2025 10:00\nSubject: Order\nFrom: s@example.org\nTo: ann@example.org\n\nOld",
        "> Subject: Order\n> From: s@example.org\n> To: ann@example.org\n>\n> Old",
        "> On 3 Mar 2025, at 10:00, Support <s@example.org> wrote:\n>\n> Old",
        "    On Monday, March 3, 2025, 10:00:00 AM GMT+1, Support <s@example.org> wrote:\n\n Old",
        "-------- Original message --------From: S <s@example.org> Date: 3/3/25 10:00 Subject: Order Old",
        ">>> Support <s@example.org> 3/3/2025 10:00 AM >>>\nOld",
        "On 3 Mar 2025, Support wrote:\n> Old\n\nOn 2 Mar 2025, Ann wrote:\n> Older",
        "On 3 Mar 2025, Support wrote:\n> ---------- Forwarded message ---------\n> Old",
    ] {
        assert_eq!(new_text(&format!("Thanks!\n\n{history}")), "Thanks!", "{history}");
    }
}

#[test]
fn html_quote_blocks_are_cut_and_indents_are_not() {
    let html = |body: &str| read(&format!("{HEAD}Content-Type: text/html\n\n<div>Thanks!</div>{body}")).new_text;
    for history in [
        "<div class=gmail_quote><div>On Mon, 3 Mar 2025 at 10:00, S &lt;<a href='mailto:s@example.org'>s@example.org\
         </a>&gt; wrote:<br></div><blockquote class=gmail_quote><p>Old<p>words</blockquote></div>",
        "<blockquote type=cite><div>On 3 Mar 2025, at 10:00, S wrote:</div><br><div>Old</div></blockquote>",
        "<hr><div id=divRplyFwdMsg><b>From:</b> S<br><b>Sent:</b> Monday<br><b>Subject:</b> Order</div><p>Old</p>",
    ] {
        assert_eq!(html(history), "Thanks!", "{history}");
    }
    let indent = "<blockquote style='margin:0 0 0 40px; border: none'>a<br>b<br>c<br>d</blockquote>";
    assert_eq!(html(indent), "Thanks!\n\na\nb\nc\nd");
}

#[test]
fn inline_answers_and_a_signature_stay_while_the_last_quote_goes() {
    let answered = "On 3 Mar 2025, Support wrote:\n> Which size?\nLarge.\n> Which colour?\nRed.";
    assert_eq!(new_text(&format!("{answered}\n> Regards,\n> Support\n> Shop\n> Street 1")), answered);
    assert_eq!(new_text("Yes.\n\nOn 3 Mar 2025, Support wrote:\n> Old\n\n-- \nAnn"), "Yes.\n\n-- \nAnn");
}

#[test]
fn in_doubt_nothing_is_cut() {
    let outlook = "From: S <s@example.org>\nSent: Monday 10:00\nTo: Ann\nSubject: Order";
    for body in [
        "Hello.\nOn Monday I wrote:\nplease cancel it.",
        "Hello.\nOn 3 March 2025 at 10:00 the courier wrote:\nLeft at the door.\n\nIt was not.",
        "Hello.\nOn 3 March 2025 at 10:00 I wrote to shop@example.org:\nCancel it.",
        "Hello.\nOn 3 March 2025 at 10:00 I got this:\n> error 1\n> error 2\n> error 3\n> error 4",
        "Hello.\nThanks! On 3 Mar 2025 at 10:00, Support wrote:\n> Old",
        "Hello.\n3 March 2025 works for me, write to <bob@example.org>\nand to me.",
        "Calls:\n2025-03-03 Bob <bob@example.org>\n2025-03-04 Cy <cy@example.org>\nPlease confirm.",
        "It fails.\n>>> import shop\n>>> cart = shop.Cart()\n>>> cart.add(1)\n>>> cart.pay()",
        "What does this mean?\n> Offer void where prohibited",
        "On 3 Mar 2025, Support wrote:\n> Which size?\n\nLarge.",
        "On 3 Mar 2025, Support wrote:\n> Nothing but a quote",
        "Book this.\nFrom: London\nTo: Paris\nDate: 3 March 2025 10:00\n\nTwo seats.",
        "Look.\n\n---------- Forwarded message ---------\nFrom: b@example.org\nDate: 10:00\nSubject: x\n\nText",
        "Look.\n\n> Begin forwarded message:\n>\n> From: b@example.org\n> Date: 10:00\n> Subject: x\n>\n> Text",
        &format!("My answers are in red.\n\n{outlook}\n\nWhich size? Large."),
        &format!("Hi Sam,\n\n{outlook}\n\nWhich size?\n\nLarge."),
        &format!("These are its headers:\n\n{outlook}\n\nIs it real?"),
        &format!("Look.\n```\n{outlook}\n```\nIs it real?"),
    ] {
        assert_eq!(new_text(body), body);
    }
    for subject in ["FW: Order", "[External] WG: Order", "转发：Order", "Order (fwd)"] {
        let mail = read(&format!("Subject: {subject}\n\nLook.\n\n{outlook}\n\nText"));
        assert_eq!(mail.new_text, mail.text, "{subject}");
    }
}
