use super::browser::Browser;
use crate::support::*;

#[test]
fn dropped_files_are_read_or_refused_and_a_reply_shows_its_source() {
    let (g, fact) = (Gateway::started(), word());
    let Some(browser) = Browser::logged_in(&g) else { return };
    browser.go(&format!("/personas/{}", g.persona));
    browser.click("Add documents and sites, and see what was read");
    browser.sees("Drop files here");
    browser.evaluate(&format!(
        "(() => {{
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File(['%PDF-1.4'], 'bad.pdf'));
            dataTransfer.items.add(new File(['Item,Price\\nLamp,{fact}'], '<b>prices.csv'));
            return document.querySelector('.dropzone').dispatchEvent(new DragEvent('drop', {{ dataTransfer }}));
        }})()"
    ));
    browser.sees("Not added: bad.pdf, since it is damaged");
    browser.sees("4 words");
    browser.click("<b>prices.csv");
    browser.sees(&fact);

    assert!(g.ask(&Letter::new(ANN, "What does a lamp cost?")).text().contains(&fact));
    g.settle();
    browser.go(&g.thread_path());
    browser.click("Why this reply");
    browser.sees("<b>prices.csv");
}

#[test]
fn roles_that_are_typed_apply_to_a_chosen_file_without_another_click() {
    let (g, secret) = (Gateway::started(), word());
    let file = g.dir.join("margins.txt");
    std::fs::write(&file, &secret).unwrap();
    let Some(browser) = Browser::logged_in(&g) else { return };
    browser.go(&format!("/personas/{}/knowledge", g.persona));
    browser.press("#roles", "family");
    browser.press("[type=file]", file.to_str().unwrap());
    browser.sees("name the folder");
    browser.press("#folder", "vip");
    browser.press("[type=file]", file.to_str().unwrap());
    browser.sees("Only for admin, family");
    assert!(
        !g.run(&["prompt", "--from", ANN]).contains(&secret) && g.run(&["prompt", "--from", OWNER]).contains(&secret)
    );
}

#[test]
fn a_proposed_article_is_edited_and_approved() {
    let (g, fact) = (Gateway::started(), word());
    let proposal = g.dir.join("memory").join(&g.persona).join("proposals/1.md");
    postal::files::write_atomic(&proposal, b"# Returns\n\nWithin 30 days.").unwrap();
    let Some(browser) = Browser::logged_in(&g) else { return };
    browser.go(&format!("/personas/{}/knowledge", g.persona));
    browser.press("#proposal-1", &format!(" {fact}"));
    browser.click("Make it public");
    browser.sees("It is now learnt/returns-1.md");
    assert!(g.run(&["prompt"]).contains(&fact) && !proposal.exists());
}
